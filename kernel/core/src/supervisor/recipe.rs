//! All that it takes to compose the rows again.

use std::path::{Path, PathBuf, absolute};

use harness_sdk::host::About;
use harness_sdk::{Error, Result};

use crate::Assembly;
use crate::compose::{Composition, Layers, RowSpec, Shelf, Standing, Stock, Trust};
use crate::load::Loader;

/// Where a program's rows come from.
pub struct Recipe {
    stock: Stock,
    shelf: PathBuf,
    /// The files of the profile, and the user's config, as they were last read.
    chain: Vec<PathBuf>,
    layers: Layers,
    loader: Loader,
    program: Option<PathBuf>,
    trust: Option<Trust>,
}

impl Recipe {
    /// Relative paths are taken from the process's present folder, and go on meaning the same if
    /// that changes.
    pub fn new(shelf: &Shelf, mut layers: Layers, loader: Loader) -> Self {
        let anchored = |path: &Path| absolute(path).unwrap_or_else(|_| path.into());
        if Shelf::is_path(&layers.profile) {
            layers.profile = anchored(layers.profile.as_ref()).display().to_string();
        }
        layers.files.iter_mut().for_each(|file| *file = anchored(file));
        let chain = shelf.files(&layers.profile).iter().map(|file| anchored(file)).collect();
        let (stock, shelf) = (shelf.stock, anchored(&shelf.folder));
        Self { stock, shelf, chain, layers, loader, program: None, trust: None }
    }

    /// Names the launcher's executable to the plugins.
    #[must_use]
    pub fn program(mut self, program: Option<PathBuf>) -> Self {
        self.program = program;
        self
    }

    /// Has each reload take the workspace's config, for as long as the user trusts it.
    #[must_use]
    pub fn trust(mut self, trust: Trust) -> Self {
        self.trust = Some(trust);
        self
    }

    /// Reads every layer anew. `first` is what they gave at the boot.
    pub(super) fn assemble(&mut self, first: &Assembly) -> Result<Assembly> {
        self.follow_trust()?;
        // A pipe would now read as an empty config, which has none of the rules.
        if let Some(file) = self.given_files().find(|file| file.exists() && !file.is_file()) {
            return Err(Error::config(format!("{} cannot be read twice", file.display()))
                .remedy("to have changes take effect without a restart, give a regular file"));
        }
        let shelf = Shelf::new(self.stock, &self.shelf);
        let mut composition = Composition::new(&shelf, &self.layers)?;
        self.chain = shelf.files(&self.layers.profile);
        composition.rows.iter_mut().for_each(|row| keep_meaning(row, first));
        Ok(Assembly::new(composition, &self.loader))
    }

    pub(super) fn about(&self, assembly: &Assembly) -> About {
        let mut files = self.chain.clone();
        files.extend(self.loader.places());
        let pinned = self.layers.workspace_config.iter().chain(&self.layers.workspace_json);
        files.extend(pinned.map(|config| config.path.clone()));
        files.extend(self.layers.files.iter().cloned());
        files.extend(assembly.enabled().flat_map(|part| part.source()).flat_map(|it| it.files()));
        files.sort();
        files.dedup();
        About::new(&self.layers.profile).program(self.program.clone()).files(files)
    }

    fn given_files(&self) -> impl Iterator<Item = &Path> {
        let profile = Some(&self.layers.profile).filter(|name| Shelf::is_path(name));
        self.layers.files.iter().map(PathBuf::as_path).chain(profile.map(Path::new))
    }

    /// Going on without a changed config would drop its rules, and going on with the old text would
    /// load the code that it names, which may be what changed. So nothing is reloaded.
    fn follow_trust(&mut self) -> Result<()> {
        let Some(trust) = &self.trust else { return Ok(()) };
        self.layers.workspace_config = match trust.standing() {
            Standing::Trusted(config) => config,
            Standing::Changed(files) if self.layers.workspace_config.is_some() => {
                return Err(changed(&files, &trust.folder()));
            }
            _ => None,
        };
        let mut trusted = Vec::new();
        for (path, standing) in trust.json_standings() {
            let is_in_force = self.layers.workspace_json.iter().any(|file| file.path == path);
            match standing {
                Standing::Trusted(file) => trusted.extend(file),
                Standing::Changed(files) if is_in_force => return Err(changed(&files, &path)),
                _ => {}
            }
        }
        self.layers.workspace_json = trusted;
        Ok(())
    }
}

fn changed(files: &[String], place: &Path) -> Error {
    let more = if files.len() > 1 { " and more" } else { "" };
    let first = files.first().map_or("", String::as_str);
    Error::config(format!("{first}{more} changed after you trusted it"))
        .at(place.display())
        .remedy("read it, then run `harness trust`; until then the old rules hold")
}

/// A path in a flag or a variable was relative to a folder that the process may have left. Those
/// layers never change, and are the only ones whose origin has no line.
fn keep_meaning(row: &mut RowSpec, first: &Assembly) {
    let origin = row.origin.to_string();
    let is_same = |old: &&RowSpec| old.id == row.id && old.origin.to_string() == origin;
    if !origin.contains(':')
        && let Some(old) = first.parts.iter().map(|part| &part.spec).find(is_same)
    {
        row.plugin.clone_from(&old.plugin);
        row.command.clone_from(&old.command);
    }
}
