//! Whether a deny or ask rule applies. In doubt, it does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use harness_script::{Foreign, Script, Word};
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::ScopeExt;

use super::{Case, shown};
use crate::rule::network::Address;
use crate::rule::path::tidy;
use crate::rule::{Family, Match, Rule};

/// How many of a command's words are looked up on disk. The rest are judged as they are written.
const MAX_LOOKUPS: usize = 256;
const LOOKUPS_AT_ONCE: usize = 64;

/// A rule that applies.
pub struct Found<'a> {
    pub rule: &'a Rule,
    pub how: Match,
    /// To what, as a phrase.
    pub what: String,
}

/// A file that a shell word may name.
struct Mention {
    /// As it was given, and where that leads.
    paths: [PathBuf; 2],
    /// The command changes it, and need not find it there.
    changes: bool,
    deletes: bool,
}

impl Case<'_> {
    /// The first rule that surely applies, or else the first that may.
    pub async fn strongest<'r>(&self, rules: &'r [Rule]) -> Option<Found<'r>> {
        let mut mentions = Vec::new();
        if rules.iter().any(is_about_files) {
            for script in &self.scripts {
                mentions.extend(self.mentions(script).await);
            }
        }
        let mut doubtful = None;
        for rule in rules {
            match self.test(rule, &mentions).await {
                (Match::Yes, what) => return Some(Found { rule, how: Match::Yes, what }),
                (Match::Maybe, what) if doubtful.is_none() => {
                    doubtful = Some(Found { rule, how: Match::Maybe, what });
                }
                _ => {}
            }
        }
        doubtful
    }

    async fn test(&self, rule: &Rule, mentions: &[Mention]) -> (Match, String) {
        if self.claims.is_empty() && rule.names(self.call) {
            return match (&rule.text, self.subject()) {
                (None, _) => (Match::Yes, shown(&self.call.name)),
                (Some(pattern), Some(subject)) => (pattern.matches(subject).into(), shown(subject)),
                (Some(_), None) => {
                    (Match::Maybe, "this call, which has nothing to match it on".into())
                }
            };
        }
        let mut results = Vec::new();
        for (claim, script) in self.claims.iter().zip(&self.scripts) {
            // To change a file is to see it, or to move it into sight.
            let is_barred =
                rule.family == Family::Read && !rule.is_bare() && claim.kind == Kind::Write;
            if self.concerns(rule, claim) || is_barred {
                results.push(self.test_claim(rule, claim, script).await);
            }
            results.extend(self.test_foreign(rule, script).await);
            if rule.family == Family::Network {
                let reached = script.redirects.iter().filter_map(|it| socket(&it.target));
                results
                    .extend(reached.map(|host| test_address(rule, Address::of_host(&host), &host)));
            }
        }
        results.extend(self.test_mentions(rule, mentions).await);
        surest(results)
    }

    async fn test_claim(&self, rule: &Rule, claim: &Claim, script: &Script) -> (Match, String) {
        let target = &claim.target;
        let Some(text) = &rule.text else {
            let is_named = rule.names(self.call);
            return (Match::Yes, shown(if is_named { &self.call.name } else { target }));
        };
        let is_homeless = self.files.home().is_none()
            && rule.path.as_ref().is_some_and(|pattern| pattern.is_from_home);
        let is_subject =
            rule.family == Family::Other && self.subject().is_some_and(|it| text.matches(it));
        match claim.kind {
            _ if is_subject => (Match::Yes, shown(target)),
            Kind::Command => test_script(rule, script),
            Kind::Read | Kind::Write if is_homeless => {
                (Match::Maybe, format!("{target}, as no home folder is known"))
            }
            Kind::Read | Kind::Write => {
                let given = tidy(&self.files.workspace().join(&claim.given));
                let paths = [Path::new(target)]
                    .into_iter()
                    .chain((!claim.given.is_empty()).then_some(&*given));
                let starts = self.files.starts(rule).await;
                let found = paths.into_iter().find(|path| self.covers(rule, &starts, path));
                let verb = if claim.kind == Kind::Read { "reading" } else { "changing" };
                (found.is_some().into(), format!("{verb} {}", found.unwrap_or(&given).display()))
            }
            Kind::Url => test_address(rule, Address::of_url(target), target),
            Kind::Host => test_address(rule, Address::of_host(target), target),
            Kind::Port => {
                ((rule.port == target.parse().ok()).into(), format!("opening port {target}"))
            }
            _ => (Match::Maybe, shown(target)),
        }
    }

    /// In another language any word may be a file that is changed, and any other syntax may name one.
    async fn test_foreign(&self, rule: &Rule, script: &Script) -> Option<(Match, String)> {
        let foreign =
            script.foreign.as_ref().filter(|_| is_about_files(rule) && !rule.is_bare())?;
        let doubt = (Match::Maybe, unreadable(foreign));
        if !foreign.is_plain {
            return Some(doubt);
        }
        let starts = self.files.starts(rule).await;
        for word in &script.commands.first()?.words {
            let path = self.files.workspace().join(word.text());
            let paths = [self.files.real(&path).await, tidy(&path)];
            if paths.iter().any(|path| self.covers(rule, &starts, path)) {
                return Some(doubt);
            }
        }
        None
    }

    async fn test_mentions(&self, rule: &Rule, mentions: &[Mention]) -> Option<(Match, String)> {
        let is_concerned = |mention: &&Mention| match rule.family {
            Family::Read => true,
            Family::Write => mention.changes,
            Family::Delete => mention.deletes,
            _ => false,
        };
        let concerned: Vec<&Mention> = mentions.iter().filter(is_concerned).collect();
        concerned.first()?;
        let starts = self.files.starts(rule).await;
        for mention in concerned {
            let Some(path) = mention.paths.iter().find(|path| self.covers(rule, &starts, path))
            else {
                continue;
            };
            // Otherwise `git commit -m secrets` would be taken for a path.
            if mention.changes || !self.files.is_missing(path).await {
                return Some((Match::Yes, format!("a command that names {}", path.display())));
            }
        }
        None
    }

    fn covers(&self, rule: &Rule, starts: &[PathBuf], path: &Path) -> bool {
        let Some(pattern) = &rule.path else { return false };
        let is_outside = !self.files.scope.readable().iter().any(|root| path.starts_with(root));
        starts.iter().any(|start| pattern.covers(start, path))
            || pattern.floats && is_outside && pattern.covers(Path::new("/"), path)
    }

    async fn mentions(&self, script: &Script) -> Vec<Mention> {
        let mut words: Vec<(Word, bool, bool)> = Vec::new();
        let folders = self.files.folders(script);
        for command in &script.commands {
            let deletes = command.deletes();
            let discarded = self.files.discarded(command, &folders).await;
            words.extend(discarded.map(|word| (word.clone(), true, true)));
            words.extend(
                command.opens().iter().filter_map(operand).map(|word| (word, false, false)),
            );
            words.extend(
                command.changes().iter().filter_map(operand).map(|word| (word, true, deletes)),
            );
        }
        words.extend(script.redirects.iter().map(|it| (it.target.clone(), it.writes, false)));
        words.extend(script.variables.iter().map(|(_, value)| (value.clone(), false, false)));
        let mut seen = HashSet::new();
        words
            .retain(|(word, changes, deletes)| seen.insert((word.to_string(), *changes, *deletes)));
        let (folders, mut mentions) = (folders.known, Vec::new());
        for (word, changes, deletes) in words {
            for folder in &folders {
                let may_look = mentions.len() < MAX_LOOKUPS || !word.is_glob();
                let paths = if may_look { self.files.expand(&word, folder).await } else { None };
                mentions.extend(paths.into_iter().flatten().map(|path| (path, changes, deletes)));
            }
        }
        // Together, since each may be a trip to another machine.
        let mentions =
            mentions.into_iter().enumerate().map(|(at, (path, changes, deletes))| async move {
                let real =
                    if at < MAX_LOOKUPS { self.files.real(&path).await } else { tidy(&path) };
                Mention { paths: [tidy(&path), real], changes, deletes }
            });
        futures::stream::iter(Vec::from_iter(mentions)).buffered(LOOKUPS_AT_ONCE).collect().await
    }
}

fn is_about_files(rule: &Rule) -> bool {
    matches!(rule.family, Family::Read | Family::Write | Family::Delete)
}

fn unreadable(Foreign { shell, .. }: &Foreign) -> String {
    format!("this command, as the rules can't read the language of `{shell}`")
}

fn test_script(rule: &Rule, script: &Script) -> (Match, String) {
    let Some(pattern) = &rule.command else { return (Match::No, String::new()) };
    let opaque = script.opacity().map(|why| format!("this command, as {why}"));
    // Another shell has its own names for a program, and may not mind their case.
    let opaque = script.foreign.as_ref().map(unreadable).or(opaque);
    let opaque =
        opaque.map(|what| (if pattern.is_any() { Match::Yes } else { Match::Maybe }, what));
    let commands = script.commands.iter().map(|command| (pattern.forbids(command), command));
    let found = commands.filter(|(how, _)| *how != Match::No).map(|(how, it)| (how, shown(it)));
    surest(found.chain(opaque))
}

fn test_address(rule: &Rule, address: Option<Address>, text: &str) -> (Match, String) {
    let how = match (&rule.address, address) {
        (None, _) => rule.is_bare().into(),
        (Some(pattern), Some(address)) => pattern.forbids(&address).into(),
        (Some(_), None) => Match::Maybe,
    };
    (how, format!("reaching {}", shown(text)))
}

fn surest(results: impl IntoIterator<Item = (Match, String)>) -> (Match, String) {
    results
        .into_iter()
        .min_by_key(|(how, _)| std::cmp::Reverse(*how))
        .unwrap_or((Match::No, String::new()))
}

/// `host:port`, if the word is one of bash's own names for a connection.
pub fn socket(target: &Word) -> Option<String> {
    let text = target.text();
    let (host, port) =
        text.strip_prefix("/dev/tcp/").or(text.strip_prefix("/dev/udp/"))?.split_once('/')?;
    Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

/// The part of an argument that may be a path: `x` in `--file=x`, `if=x` and `@x` too.
fn operand(word: &Word) -> Option<Word> {
    let start = word.start();
    let is_option = start.starts_with('-');
    if start.starts_with("--exclude") || start.starts_with("--ignore") || start.len() > 1024 {
        return None;
    }
    let is_labelled = is_option || word.assignment().is_some() || start.starts_with('@');
    let sign = word.0.iter().rposition(|atom| matches!(atom.character(), Some('=' | '@')));
    match sign.filter(|_| is_labelled) {
        Some(at) => Some(Word(word.0[at + 1..].into())),
        None => (!is_option).then(|| word.clone()),
    }
}
