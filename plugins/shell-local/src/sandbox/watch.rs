//! Finding what commands did to protected paths where nothing could stop them.
//!
//! No mount can protect a path that does not exist, or a link; Landlock protects none at all. What
//! has appeared is set aside, and what has changed is reported.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_checkout::paths::entries;
use rustix::fs::Mode;

use super::boundary::Boundary;
use super::survey::{Mark, Survey};
use super::{files, git};

/// These take effect only once the user trusts them.
const TRUSTED: [&str; 2] = [".harness", ".mcp.json"];
const TO_LIST: Mode = Mode::RUSR.union(Mode::XUSR);

pub struct Finding {
    pub path: PathBuf,
    /// What happened, and what was done about it. It starts with the path.
    pub sentence: String,
}

#[derive(Default)]
pub struct Watch {
    pub survey: Survey,
    /// Commands may be able to change the protected paths that exist.
    pub is_porous: bool,
    own_worktrees: BTreeSet<PathBuf>,
    findings: Vec<Finding>,
}

impl Watch {
    /// Takes things as they are now for the user's doing.
    pub fn accept(&mut self, boundary: &Boundary) {
        self.survey = Survey::take(boundary, &self.own_worktrees);
    }

    /// Takes whatever has changed since the last look for a command's doing.
    pub fn inspect(&mut self, boundary: &Boundary) {
        let (before, known) = (std::mem::take(&mut self.survey), self.findings.len());
        // A folder that can't be entered would hide what is in it.
        let parents = before.marks.keys().flat_map(|path| path.ancestors().skip(1));
        for folder in parents.collect::<BTreeSet<_>>() {
            let is_shut =
                |found: Metadata| found.is_dir() && found.mode() & TO_LIST.bits() != TO_LIST.bits();
            if boundary.may_write(folder) && folder.symlink_metadata().is_ok_and(is_shut) {
                let _ = files::unlock(folder, TO_LIST);
            }
        }
        self.accept(boundary);

        let new: Vec<_> =
            self.survey.repositories.difference(&before.repositories).cloned().collect();
        for (path, mark) in &before.marks {
            let is_vetted = |it: &PathBuf| {
                harness_checkout::SENSITIVE.iter().any(|name| *path == it.join(name))
            };
            if !new.iter().any(is_vetted) {
                self.compare(boundary, path, mark);
            }
        }
        // One that a link or a pointer led to, which has just been set aside, is not new.
        if self.findings.len() > known {
            self.accept(boundary);
        }
        for folder in &new {
            if self.survey.repositories.contains(folder) {
                self.vet(boundary, folder);
            }
        }
        let made: Vec<_> = self.survey.worktrees.difference(&before.worktrees).cloned().collect();
        if self.findings.len() > known || !made.is_empty() {
            self.own_worktrees.extend(made);
            self.accept(boundary);
        }
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    fn compare(&mut self, boundary: &Boundary, path: &Path, mark: &Mark) {
        let exists = || path.symlink_metadata().is_ok();
        match mark {
            Mark::Missing | Mark::NoRepository => {
                let ancestors = path.ancestors().take_while(|it| boundary.may_replace(it));
                if let Some(link) = ancestors.filter(|it| it.is_symlink()).last() {
                    self.set_aside(link);
                } else if exists()
                    && TRUSTED.iter().any(|name| path.ends_with(name))
                    && harness_checkout::is_tracked(path)
                {
                    // The next commit would delete it for everyone. It counts only once it is trusted.
                    let advice = "Git tracks it, so it was left. Read it before you trust it";
                    self.report(path, "is protected, and has appeared", Ok(advice.into()));
                } else if exists() && !(*mark == Mark::NoRepository && path.is_dir()) {
                    self.set_aside(path);
                }
            }
            Mark::Link(target) if path.read_link().ok().as_ref() != Some(target) => {
                if exists() {
                    self.set_aside(path);
                }
                let restored = files::link(path, target).map(|()| "The link was put back".into());
                self.report(path, "is a protected link, and was changed", restored);
            }
            Mark::Present { has_alias, .. }
                if (self.is_porous || *has_alias) && self.survey.marks.get(path) != Some(mark) =>
            {
                let advice = "The sandbox could not prevent that: check it before it is used";
                self.report(path, "is protected, but changed", Ok(advice.into()));
            }
            _ => {}
        }
    }

    /// A command may make a repository, but not one that runs programs when the user enters it.
    fn vet(&mut self, boundary: &Boundary, repository: &Path) {
        for name in harness_checkout::SENSITIVE {
            let path = repository.join(name);
            let Ok(found) = path.symlink_metadata() else { continue };
            if name == "hooks" && found.is_dir() {
                let _ = files::unlock(&path, TO_LIST);
                let hooks = entries(&path).map(|entry| entry.path());
                let live: Vec<_> = hooks.filter(|hook| hook.extension().is_none()).collect();
                live.iter().for_each(|hook| self.set_aside(hook));
            } else if let Some(config) = files::read(&path).filter(|_| name == "config") {
                let harmless = git::harmless_part(repository, &config, |it| boundary.may_write(it));
                if harmless != config {
                    let moved = move_aside(&path).and_then(|aside| {
                        files::create(&path, &harmless)?;
                        Ok(format!("Only the usual ones were kept; all are in {}", aside.display()))
                    });
                    self.report(&path, "got settings that a sandboxed command may not make", moved);
                }
            } else {
                self.set_aside(&path);
            }
        }
    }

    fn set_aside(&mut self, path: &Path) {
        let moved = move_aside(path).map(|aside| format!("It was renamed to {}", aside.display()));
        self.report(path, "is protected, and appeared while sandboxed commands ran", moved);
    }

    fn report(&mut self, path: &Path, what: &str, remedy: io::Result<String>) {
        let remedy = remedy.unwrap_or_else(|error| format!("That could not be undone: {error}"));
        let sentence = format!("{} {what}. {remedy}.", path.display());
        self.findings.push(Finding { path: path.into(), sentence });
    }
}

fn move_aside(path: &Path) -> io::Result<PathBuf> {
    files::set_aside(path).or_else(|error| {
        files::unlock(path.parent().ok_or(error)?, Mode::RWXU)?;
        files::set_aside(path)
    })
}
