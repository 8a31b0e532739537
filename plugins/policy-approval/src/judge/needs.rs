//! What in a call only an allow rule, or a person, can let through.

use std::path::{Path, PathBuf};

use harness_script::{Command, Foreign, Reading, Redirect, Script};
use harness_seams::claim::{Claim, Kind};
use harness_seams::fs::Access;
use harness_seams::tools::Effect;

use super::files::Folders;
use super::forbidding::socket;
use super::{Case, shown};
use crate::rule::command::{is_harmless, is_harmless_setting};
use crate::rule::{Family, Named, Rule};

const STREAMS: [&str; 6] =
    ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"];
/// A read-only command that names more is not worth checking.
const MAX_PATHS: usize = 256;

/// One reason to ask.
pub struct Need {
    /// For the person.
    pub why: String,
    /// The index of the claim that it comes from.
    pub(super) claim: usize,
    pub(super) what: What,
}

pub(super) enum What {
    /// The tool as such, whose claims do not say all that it does.
    Tool,
    /// The claim as it stands.
    Claim,
    /// The command at this index of the claim's script.
    Command(usize),
    /// The same, by a pattern that has no wildcard up to this word.
    Spelled { command: usize, word: usize },
    /// What a redirect opens.
    Redirect(Claim),
    /// Only a rule for every command would do.
    Unclear,
}

/// The reason to ask about a tool that has not said what it can do.
pub fn why_unbounded(tool: Named) -> String {
    match tool.namespace() {
        Some(namespace) => format!("it belongs to `{namespace}`, and may do whatever that can"),
        None => "it runs with your full access, in no sandbox".into(),
    }
}

impl Case<'_> {
    pub async fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        for (index, (claim, script)) in self.claims.iter().zip(&self.scripts).enumerate() {
            let found = match claim.kind {
                Kind::Command if let Some(foreign) = &script.foreign => {
                    self.foreign(script, foreign, claim.beyond).await
                }
                Kind::Command if claim.confined && !claim.beyond => self.confined(script).await,
                Kind::Command => self.unconfined(script, claim.beyond).await,
                _ => self.crossing(claim).map(|why| (What::Claim, why)).into_iter().collect(),
            };
            needs.extend(found.into_iter().map(|(what, why)| Need { why, claim: index, what }));
        }
        let says_all = |claim: &Claim| match claim.kind {
            Kind::Read => false,
            Kind::Write => self.call.effect == Effect::Delete,
            _ => true,
        };
        let why = match self.call.effect {
            _ if self.claims.iter().any(says_all) => None,
            Effect::Read | Effect::Edit | Effect::Delegate => None,
            Effect::Delete => Some("it deletes".into()),
            _ => Some(why_unbounded(self.call.into())),
        };
        needs.extend(why.map(|why| Need { why, claim: 0, what: What::Tool }));
        needs
    }

    fn crossing(&self, claim: &Claim) -> Option<String> {
        let (target, deletes) = (&claim.target, self.call.effect == Effect::Delete);
        Some(match (claim.kind, claim.beyond) {
            (Kind::Write, false) if deletes => format!("it deletes {target}"),
            (Kind::Write, true) if deletes => format!("it deletes {target}, outside the workspace"),
            (Kind::Read | Kind::Write | Kind::Url, false) => return None,
            (Kind::Read, _) => format!("it reads {target}, outside the workspace"),
            (Kind::Write, _) => format!("it changes {target}, outside the workspace"),
            (Kind::Port, _) => format!("it opens the sandbox's port {target}"),
            _ => format!("it reaches {target}"),
        })
    }

    async fn confined(&self, script: &Script) -> Vec<(What, String)> {
        let (folders, mut needs) = (self.files.folders(script), Vec::new());
        for (index, command) in script.commands.iter().enumerate() {
            if command.deletes() || self.files.discarded(command, &folders).await.is_some() {
                needs.push((What::Command(index), format!("{} deletes", shown(command))));
            }
        }
        let opaque = script.opacity().map(|why| format!("what it runs can't be told: {why}"));
        needs.extend(opaque.map(|why| (What::Unclear, why)));
        needs
    }

    /// Nothing is known to be harmless, even in the sandbox: it may delete.
    async fn foreign(
        &self,
        script: &Script,
        foreign: &Foreign,
        leaves: bool,
    ) -> Vec<(What, String)> {
        let place = if leaves { ", outside the sandbox" } else { "" };
        let why =
            format!("it runs in `{}`, whose language the rules can't read{place}", foreign.shell);
        if !foreign.is_plain {
            return vec![(What::Unclear, why)];
        }
        let commands = (0..script.commands.len()).map(What::Command);
        let mut beyond_that = self.unconfined(script, leaves).await;
        beyond_that.retain(|(what, _)| !matches!(what, What::Command(_)));
        let needs = commands.chain(beyond_that.into_iter().map(|(what, _)| what));
        needs.map(|what| (what, why.clone())).collect()
    }

    /// `leaves` is for a command that has a sandbox, and is to run outside it.
    async fn unconfined(&self, script: &Script, leaves: bool) -> Vec<(What, String)> {
        let place =
            if leaves { "outside the sandbox" } else { "with your full access, in no sandbox" };
        let unclear = |why: &str| (What::Unclear, format!("it runs {place}, and {why}"));
        let mut needs: Vec<_> = script.doubt.iter().map(|(_, why)| unclear(why)).collect();
        let steering = script
            .variables
            .iter()
            .find(|(name, value)| !is_own(name) && !is_harmless(name, value));
        needs.extend(
            steering
                .map(|(name, _)| unclear(&format!("sets `{name}`, which may change what runs"))),
        );
        let folders = self.files.folders(script);
        let to_run = |(index, command): (usize, &Command)| {
            let verb = if command.deletes() { "deletes, and runs" } else { "runs" };
            (What::Command(index), format!("{} {verb} {place}", shown(command)))
        };
        for (index, command) in script.commands.iter().enumerate() {
            if !self.is_read_only(script, command, &folders, leaves).await {
                needs.push(to_run((index, command)));
            }
            let guards_changes =
                |rule: &Rule| matches!(rule.family, Family::Write | Family::Delete);
            if command.may_hide_changes() && self.policy.restrictions().any(guards_changes) {
                needs.push(unclear(&format!("{} may change a guarded file", shown(command))));
            }
            if leaves && command.program().as_deref() == Some("git") {
                needs.extend(self.other_repository(script, index, &folders).await);
            }
        }
        // Nothing leaves the sandbox on the strength of being read-only.
        if leaves && !needs.iter().any(|(what, _)| matches!(what, What::Command(_))) {
            needs.push(
                script
                    .commands
                    .iter()
                    .enumerate()
                    .next()
                    .map_or_else(|| unclear("names no command"), to_run),
            );
        }
        for redirect in &script.redirects {
            let unknown = || {
                vec![unclear(&format!(
                    "redirects to {}, which no rule can cover",
                    shown(&redirect.target)
                ))]
            };
            needs.extend(self.redirect(redirect, &folders, leaves).await.unwrap_or_else(unknown));
        }
        needs
    }

    /// A sandboxed command can make a repository, and git would obey the config and hooks there.
    async fn other_repository(
        &self,
        script: &Script,
        index: usize,
        folders: &Folders,
    ) -> Vec<(What, String)> {
        let command = &script.commands[index];
        let mut parents =
            std::iter::successors(command.via, |via| script.commands[via.command].via);
        let elsewhere = format!("{} may be using another repository or config", shown(command));
        if !folders.is_complete
            || folders.known.iter().any(|folder| folder != self.files.workspace())
            || parents.any(|via| script.commands[via.command].moves_away())
        {
            return vec![(What::Unclear, elsewhere)];
        }
        let spelled = |word| What::Spelled { command: index, word };
        let mut needs =
            Vec::from_iter(command.git_steering().map(|end| (spelled(end - 1), elsewhere)));
        if let Some(word) = command.git_remote()
            && !self.files.is_remote(command.words.get(word)).await
        {
            let why = format!("{} may not be using a configured remote", shown(command));
            needs.push((spelled(word), why));
        }
        needs
    }

    async fn redirect(
        &self,
        redirect: &Redirect,
        folders: &Folders,
        leaves: bool,
    ) -> Option<Vec<(What, String)>> {
        let target = redirect.target.path().filter(|_| redirect.target.is_literal())?;
        if STREAMS.contains(&&*target) {
            return Some(Vec::new());
        }
        if let Some(host) = socket(&redirect.target) {
            let why = format!("it connects to {host}");
            return Some(vec![(What::Redirect(Claim::new(Kind::Host, host).beyond(true)), why)]);
        }
        if !folders.is_complete && !target.starts_with(['/', '~']) {
            return None;
        }
        let (kind, access, verb) = match redirect.writes {
            true => (Kind::Write, Access::Write, "writes"),
            false => (Kind::Read, Access::Read, "reads"),
        };
        let mut needs = Vec::new();
        for folder in &folders.known {
            let path = self.files.expand(&redirect.target, folder).await?.pop()?;
            let real =
                self.files.resolve(&path, access).await.filter(|_| !is_per_process(&path))?;
            if redirect.writes || real.outside || leaves {
                let why = format!("a redirect {verb} {}", real.path);
                needs.push((What::Redirect(Claim::new(kind, real.path).beyond(real.outside)), why));
            }
        }
        Some(needs)
    }

    async fn is_read_only(
        &self,
        script: &Script,
        command: &Command,
        folders: &Folders,
        leaves: bool,
    ) -> bool {
        // A function could take a known name, and a wrapper could change the folder or the user.
        let parents = std::iter::successors(command.via, |via| script.commands[via.command].via);
        if script.has_functions
            || !command.environment.iter().all(is_harmless_setting)
            || parents.into_iter().any(|via| script.commands[via.command].reading().is_none())
            || command.words.iter().any(|word| word.splits())
        {
            return false;
        }
        match command.words[0].literal().as_deref() {
            Some("export") => {
                !command.arguments().is_empty()
                    && command.arguments().iter().all(is_harmless_setting)
            }
            Some("cd")
                if self.files.destination(command.arguments()).is_some() && folders.is_complete =>
            {
                // A sandboxed command could have made a folder whose config runs its code.
                let here = |folder: &PathBuf| folder == self.files.workspace();
                self.are_inside(&folders.known, false).await
                    && (!leaves || folders.known.iter().all(here))
            }
            _ => match command.reading() {
                Some(reading) if reading.paths.is_empty() => {
                    !command.words.iter().any(|word| word.is_glob())
                }
                // A process that is still in the sandbox could swap a path after this check.
                Some(reading) => {
                    !leaves && folders.is_complete && self.stays_inside(&reading, folders).await
                }
                None => false,
            },
        }
    }

    async fn stays_inside(&self, reading: &Reading, folders: &Folders) -> bool {
        let mut paths = Vec::new();
        for word in &reading.paths {
            for folder in &folders.known {
                match self.files.expand_fully(word, folder).await {
                    Some(found) if paths.len() <= MAX_PATHS => paths.extend(found),
                    _ => return false,
                }
            }
        }
        let is_plain_git =
            async || folders.known.len() == 1 && self.files.is_plain_repository().await;
        self.are_inside(&paths, reading.recursive).await
            && (!reading.is_git || is_plain_git().await)
    }

    async fn are_inside(&self, paths: &[PathBuf], recursive: bool) -> bool {
        let guards_reads = self.policy.restrictions().any(|rule| rule.family == Family::Read);
        if paths.len() > MAX_PATHS || recursive && guards_reads {
            return false;
        }
        for path in paths {
            match self.files.resolve(path, Access::Read).await {
                _ if path == Path::new("/dev/null") => {}
                Some(real) if real.outside || is_per_process(path) => return false,
                Some(real) if !recursive || !self.files.hides_below(Path::new(&real.path)) => {}
                _ => return false,
            }
        }
        true
    }
}

/// Whether a variable is the script's own. Those that programs read are in capitals, but for a few.
fn is_own(name: &str) -> bool {
    let lower = name.to_lowercase();
    name != name.to_uppercase()
        && !lower.ends_with("_proxy")
        && !lower.starts_with("npm_")
        && name != "path"
}

/// `/proc/self/cwd` leads elsewhere for the command than for this process.
fn is_per_process(path: &Path) -> bool {
    let path = crate::rule::path::tidy(path);
    path.starts_with("/proc") || path.starts_with("/dev")
}
