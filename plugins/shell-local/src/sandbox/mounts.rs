//! A boundary as mounts: those that bubblewrap makes, and those that are added before a command.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use harness_checkout::paths::{Identity, real};

use super::boundary::{Boundary, Zone};
use super::survey::{Mark, Survey};
use crate::config::Environment;
use crate::wire::Restriction;

/// What bubblewrap brings in from the host's `/dev`.
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// NixOS keeps its programs below `/run`.
const SYSTEM: [&str; 2] = ["/run/current-system", "/run/opengl-driver"];
/// Variables that say where the tools are.
const TOOL_HOMES: [&str; 6] =
    ["HOME", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME", "VIRTUAL_ENV", "PATH"];

#[derive(Clone, PartialEq)]
enum Mount {
    /// From this real path.
    Readable(PathBuf),
    Writable,
    Empty,
    Temp,
    Dev,
    Proc,
}

type Step = (PathBuf, Restriction, Option<Identity>);

#[derive(Default)]
pub struct Mounts {
    /// What bubblewrap makes. It is empty under Landlock, which gets only some covers.
    base: BTreeMap<PathBuf, Mount>,
    /// A mount is lost when the user replaces its file, so this knows each by its identity.
    added: BTreeSet<Step>,
    covers_sockets: bool,
}

impl Mounts {
    pub fn new(boundary: &Boundary, environment: &Environment, covers_sockets: bool) -> Self {
        use Mount::*;
        let usual = [
            ("/", Readable("/".into())),
            ("/dev", Dev),
            ("/proc", Proc),
            ("/run", Empty),
            ("/tmp", Temp),
        ];
        let usual = usual.into_iter().filter(|(path, _)| Path::new(path).is_dir());
        let base = usual.map(|(path, mount)| (real(path.as_ref()), mount)).collect();
        let mut mounts = Self { base, added: BTreeSet::new(), covers_sockets };
        mounts.keep_tools(boundary, environment);
        for (path, zone) in &boundary.zones {
            let mount = match zone {
                Zone::Hidden if mounts.shows(path) && boundary.has_grant_below(path) => Empty,
                Zone::Hidden => continue,
                Zone::Readable => Readable(path.clone()),
                Zone::Writable => Writable,
            };
            mounts.base.insert(path.clone(), mount);
        }
        mounts
    }

    /// Whether these keep protected paths from being changed.
    pub fn protects(&self) -> bool {
        !self.base.is_empty()
    }

    /// Brings back what commands need of the host's `/tmp` and `/run`.
    fn keep_tools(&mut self, boundary: &Boundary, environment: &Environment) {
        let checkouts =
            boundary.zones.iter().filter(|it| *it.1 != Zone::Hidden && !self.shows(it.0));
        let checkouts =
            checkouts.filter_map(|it| it.0.ancestors().find(|it| it.join(".git").exists()));
        let tools = TOOL_HOMES.iter().flat_map(|name| environment.folders(name));
        let needed: BTreeSet<_> =
            tools.chain(SYSTEM.map(Into::into)).chain(checkouts.map(Into::into)).collect();
        for folder in needed {
            if self.shows(&folder) || self.base.contains_key(&folder) || !folder.is_dir() {
                continue;
            }
            let source = real(&folder);
            // Under a second name, what is hidden in it would not be.
            let mut closed =
                boundary.paths_in(Zone::Hidden).chain(self.base.keys().map(AsRef::as_ref));
            let is_safe = source == folder || !closed.any(|it| it.starts_with(&source));
            drop(closed);
            if is_safe && boundary.zone(&source) == Zone::Readable && !boundary.may_replace(&folder)
            {
                self.base.insert(folder, Mount::Readable(source));
            }
        }
    }

    /// Whether `/tmp` is the sandbox's own. If not, the user has granted theirs.
    pub fn has_own_temp(&self) -> bool {
        self.base.values().any(|mount| *mount == Mount::Temp)
    }

    pub fn arguments(&self, temp: &Path) -> Vec<OsString> {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for (path, mount) in &self.base {
            let (option, source) = match mount {
                Mount::Readable(source) => ("--ro-bind", Some(source.as_path())),
                Mount::Writable => ("--bind", Some(path.as_path())),
                Mount::Temp => ("--bind", Some(temp)),
                Mount::Empty => ("--tmpfs", None),
                Mount::Dev => ("--dev", None),
                Mount::Proc => ("--proc", None),
            };
            first.extend([Path::new(option)].into_iter().chain(source).chain([path.as_path()]));
            if matches!(mount, Mount::Empty | Mount::Proc) {
                last.extend([Path::new("--remount-ro"), path]);
            }
        }
        if !self.has_own_temp() {
            first.extend([Path::new("--bind"), temp, temp]);
        }
        first.into_iter().chain(last).map(Into::into).collect()
    }

    /// Has `apply` add what the paths now need, parents first. Returns whether that was anything.
    pub fn update<E>(
        &mut self,
        boundary: &Boundary,
        survey: &Survey,
        apply: impl FnOnce(&[(Restriction, &Path)]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let wanted =
            if self.protects() { self.wanted(boundary, survey) } else { covers(boundary, survey) };
        let new = wanted.difference(&self.added);
        let new: Vec<_> =
            new.map(|(path, restriction, _)| (*restriction, path.as_path())).collect();
        if new.is_empty() {
            return Ok(false);
        }
        apply(&new)?;
        self.added.extend(wanted);
        Ok(true)
    }

    fn wanted(&self, boundary: &Boundary, survey: &Survey) -> BTreeSet<Step> {
        let mut steps = BTreeSet::new();
        for (path, mark) in &survey.marks {
            if let Mark::Present { identity, .. } = mark {
                steps.insert((path.clone(), Restriction::Freeze, Some(*identity)));
            }
        }
        let sockets = self.covers_sockets.then(host_sockets).unwrap_or_default();
        for (path, identity) in survey.hidden.iter().chain(&sockets) {
            if self.shows(path) && boundary.zone(path.parent().unwrap_or(path)) != Zone::Hidden {
                steps.insert((path.clone(), Restriction::Cover, Some(*identity)));
            }
        }
        steps.extend(pins(boundary, survey.marks.keys().chain(survey.hidden.keys())));
        // These only lead to the mounts in `/tmp`. A write there should fail, and not seem to work.
        let scaffolding = self.base.keys().flat_map(|path| path.ancestors().skip(1));
        let is_in_temp =
            |it: &&Path| !self.base.contains_key(*it) && self.mount_at(it) == Some(&Mount::Temp);
        steps.extend(
            scaffolding.filter(is_in_temp).map(|it| (it.into(), Restriction::Freeze, None)),
        );
        if rustix::process::geteuid().is_root() {
            steps.extend(
                DEVICES.map(|name| (Path::new("/dev").join(name), Restriction::Seal, None)),
            );
        }
        steps
    }

    fn mount_at(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|it| self.base.get(it))
    }

    /// Whether the host's file at `path` is what a command finds there.
    fn shows(&self, path: &Path) -> bool {
        matches!(self.mount_at(path), Some(Mount::Readable(_) | Mount::Writable))
    }
}

fn covers(boundary: &Boundary, survey: &Survey) -> BTreeSet<Step> {
    let hidden = survey.hidden.iter().filter(|it| boundary.is_better_covered(it.0));
    let covers =
        hidden.clone().map(|(path, identity)| (path.clone(), Restriction::Cover, Some(*identity)));
    covers.chain(pins(boundary, hidden.map(|it| it.0))).collect()
}

/// Renaming a parent would take a path from under its protection.
fn pins<'a>(
    boundary: &Boundary,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> impl Iterator<Item = Step> {
    let parents =
        paths.flat_map(|it| it.ancestors().skip(1).take_while(|it| boundary.may_replace(it)));
    parents.collect::<BTreeSet<_>>().into_iter().filter_map(|parent| {
        let found = parent.symlink_metadata().ok().filter(|it| it.is_dir())?;
        Some((parent.into(), Restriction::Pin, Some(Identity::from(&found))))
    })
}

/// A read-only mount does not stop a connection.
fn host_sockets() -> BTreeMap<PathBuf, Identity> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths: BTreeSet<_> =
        table.lines().filter_map(|line| line.get(line.find(" /")? + 1..)).collect();
    let identify = |path: &str| {
        let found = std::fs::metadata(path).ok().filter(|it| it.file_type().is_socket())?;
        Some((real(path.as_ref()), Identity::from(&found)))
    };
    paths.into_iter().filter_map(identify).collect()
}
