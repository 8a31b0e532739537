//! Reads layers of TOML and JSON into rows. No plugin is loaded, so this works when a boot would fail.
//!
//! Layers, lowest first: bundles in order, the profile, the user's config, a trusted workspace's
//! JSON files and config, further config files, the environment, and flags.

mod declarations;
mod document;
mod json;
mod node;
mod overrides;
mod rows;
mod shelf;
mod show;
mod text;
mod trust;

use std::path::{Path, PathBuf};

use harness_sdk::{Error, Result};

pub use declarations::{CommandDeclaration, Declarations, Flag};
pub use json::JsonForm;
pub use node::{Node, Origin};
pub(crate) use overrides::ROW_KEYS;
pub use overrides::Setting;
pub use rows::RowSpec;
pub use shelf::{Shelf, Stock};
pub use show::show;
pub use trust::{Granted, Pinned, Standing, Trust};

use document::{Document, Role};
use rows::Rows;

/// What to compose, besides the user's own config.
#[derive(Default)]
pub struct Layers {
    /// A profile's name or path.
    pub profile: String,
    /// The workspace's config, if the user trusts it.
    pub workspace_config: Option<Pinned>,
    /// Those of the workspace's JSON files that the user trusts. See [`JsonForm::workspace`].
    pub workspace_json: Vec<Pinned>,
    /// Further config files in TOML or JSON, lowest first.
    pub files: Vec<PathBuf>,
    /// Environment variables. Those named `HARNESS_<ROW>_<KEY>` count.
    pub environment: Vec<(String, String)>,
    /// Values from flags, lowest first.
    pub settings: Vec<Setting>,
    /// A row to add if the profile lacks it, for a subcommand.
    pub command: Option<CommandDeclaration>,
}

/// The rows of one profile under all its layers.
pub struct Composition {
    /// In row order, the disabled ones too.
    pub rows: Vec<RowSpec>,
    /// A mistake that leaves the rows fit to show, but not to boot.
    pub fault: Option<Error>,
    /// What to tell the user once, and not at each reload.
    pub warnings: Vec<String>,
}

impl Composition {
    /// Reads every layer.
    pub fn new(shelf: &Shelf, layers: &Layers) -> Result<Self> {
        let mut rows = Rows::default();
        for document in shelf.chain(&layers.profile)? {
            rows.apply(&document, true)?;
        }
        if let Some(command) = &layers.command {
            rows.add_for(command);
        }
        let user = Some(shelf.user_config()).filter(|path| path.symlink_metadata().is_ok());
        if let Some(path) = user {
            rows.apply(&Document::read(&path, Role::Config)?, false)?;
        }
        let mut warnings = Vec::new();
        let mut apply_json = |rows: &mut Rows, text: &str, path: &Path, is_chosen: bool| {
            let form = shelf.declarations(&layers.profile)?.json;
            let declared = form.workspace.iter().find(|(name, _)| path.ends_with(name));
            let only = (!is_chosen).then(|| declared.map_or(&[][..], |(_, targets)| targets));
            let reading = form.read(&json::parse(text, path)?, only, &layers.environment)?;
            warnings.extend(reading.warning(path));
            reading.settings.iter().try_for_each(|setting| rows.set(setting))
        };
        for file in &layers.workspace_json {
            apply_json(&mut rows, &file.text, &file.path, false)?;
        }
        if let Some(file) = &layers.workspace_config {
            rows.apply(&Document::checked(&file.text, &file.path, Role::Config)?, false)?;
        }
        for path in &layers.files {
            match text::read(path)? {
                text if json::is_json(path, &text) => apply_json(&mut rows, &text, path, true)?,
                text => rows.apply(&Document::checked(&text, path, Role::Config)?, false)?,
            }
        }
        let environment = overrides::from_environment(&layers.environment, &rows.ids());
        // A new `use` clears the config, but must not clear what this very command line sets.
        let (config, own): (Vec<_>, Vec<_>) =
            environment.iter().chain(&layers.settings).partition(|setting| setting.is_config());
        own.into_iter().chain(config).try_for_each(|setting| rows.set(setting))?;
        let (rows, strays) = rows.finish();
        let typo = if strays.is_empty() { None } else { typo(&strays, &rows, shelf) };
        // Config may come before its plugin, and the command at hand be the one that installs that.
        let runs_alone =
            layers.command.as_ref().is_some_and(|it| it.row.is_some() && !it.whole_profile);
        let is_in_file = strays.iter().all(|stray| stray.origin.path().is_some());
        let typo = match typo {
            Some(typo) if runs_alone && is_in_file => {
                tracing::warn!("{typo}");
                None
            }
            typo => typo,
        };
        let fault =
            typo.or_else(|| layers.settings.iter().find_map(|setting| wasted(setting, &rows)));
        Ok(Self { rows, fault, warnings })
    }
}

/// A flag that is silently without effect could be one that was meant to keep the user safe.
fn wasted(setting: &Setting, rows: &[RowSpec]) -> Option<Error> {
    let disabled =
        rows.iter().find(|row| row.id == setting.row && setting.is_config())?.disabled.as_ref()?;
    let error = Error::config(format!(
        "this flag sets row `{}`, which is disabled at {disabled}",
        setting.row
    ));
    Some(error.at(&setting.patch.origin).remedy("enable that row, or leave the flag out"))
}

/// Config for a row that this profile lacks is inert, unless no profile has that row.
fn typo(strays: &[RowSpec], rows: &[RowSpec], shelf: &Shelf) -> Option<Error> {
    let mut known = shelf.row_ids();
    known.extend(rows.iter().map(|row| row.id.clone()));
    let typo = strays.iter().find(|stray| !known.contains(&stray.id))?;
    let remedy = match harness_schema::nearest(&typo.id, known.iter().map(String::as_str)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => {
            "`harness config show` lists the rows; `harness plugins add` or a `use` adds one".into()
        }
    };
    Some(
        Error::config(format!("no profile has a row `{}`", typo.id))
            .at(&typo.origin)
            .remedy(remedy),
    )
}
