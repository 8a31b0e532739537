//! What the model and the user are told of the sandbox.

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::shell::Exit;

/// Of a command that seems to have succeeded, only these are searched.
const LAST_LINES: usize = 5;
/// The shell says "permission denied" for this too.
const NOT_EXECUTABLE: i32 = 126;
/// What programs print when a sandbox stops them, in lower case, and the surest first.
const FILE_SYMPTOMS: [&str; 11] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "device or resource busy",
    "invalid cross-device link",
    "unable to create",
    "could not read username",
    "out of pty devices",
    "erofs",
    "eacces",
    "eperm",
];
const NETWORK_SYMPTOMS: [&str; 9] = [
    "network is unreachable",
    "could not resolve host",
    "temporary failure in name resolution",
    "name or service not known",
    "enetunreach",
    "eai_again",
    "connect to the docker daemon",
    "failed to connect to bus",
    "connection to your authentication agent",
];

/// Failures that mislead: what the output holds, and what may really have happened.
const PUZZLES: [(&[&str], &str); 4] = [
    (&["empty reply from server"], NO_LISTENER),
    (&["remote end closed connection"], NO_LISTENER),
    (
        &["index.lock", "read-only file system"],
        "The repository may lie outside the workspace. Use `unsandboxed`, or ask the user to start \
         the harness at the repository's top, or to give that with `--add-dir`.",
    ),
    (
        &["/tmp/", "no such file"],
        "The sandbox's /tmp may not be the one that the file tools and the user see.",
    ),
];
/// Git says one of these when it meets a protected path, and often goes on as if all were well.
const HALF_DONE: [&str; 3] =
    ["error: could not write config file", "error: unable to unlink", "warning: unable to unlink"];
const NO_LISTENER: &str = "HTTP goes through the sandbox's proxy, so this is also how a local port with no listener looks.";

pub fn notes(scope: &Scope, exit: &Exit, output: &str) -> Vec<String> {
    let mut notes: Vec<_> = exit.blocked.iter().map(|it| format!("Sandbox: {it}")).collect();
    notes.extend(unexplained(exit).map(|sentence| format!("Sandbox: {sentence}")));
    if exit.confined && exit.stopped.is_none() && notes.is_empty() {
        notes.extend(suspicion(scope, exit, output));
    }
    if !exit.listening.is_empty() {
        let ports: Vec<_> = exit.listening.iter().map(u16::to_string).collect();
        notes.push(format!(
            "Now listening in the sandbox: port {}. Later commands can reach it; for the user to, \
             set `open_port`.",
            ports.join(", ")
        ));
    }
    notes
}

/// A change to a protected path can run code later, so the model alone must not hear of it.
pub async fn tell_user(cx: &Context, exit: &Exit) {
    let is_about_path = |it: &&String| exit.tampered.iter().any(|path| it.starts_with(path));
    for sentence in exit.blocked.iter().filter(is_about_path).cloned().chain(unexplained(exit)) {
        // A command chose part of the name.
        let sentence = sentence.replace(char::is_control, "\u{fffd}");
        if cx.service::<Session>().notify(&Notice::new(&sentence)).await.is_err() {
            tracing::warn!("{sentence}");
        }
    }
}

/// A sentence for each changed path that the provider gave none for.
fn unexplained(exit: &Exit) -> impl Iterator<Item = String> {
    let paths =
        exit.tampered.iter().filter(|path| !exit.blocked.iter().any(|it| it.starts_with(*path)));
    paths.map(|path| format!("{path} is protected, but changed. Check it before it is used."))
}

fn suspicion(scope: &Scope, exit: &Exit, output: &str) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let is_half_done = |line: &str| HALF_DONE.iter().any(|start| line.starts_with(start));
    if output.lines().any(is_half_done) {
        let cause = "Git did only part of this, or none: the sandbox protects .git/config and .harness. Check \
                     what is left to do, such as setting an upstream, and do that with `unsandboxed`.";
        return Some(cause.into());
    } else if exit.code == Some(NOT_EXECUTABLE) {
        return None;
    }
    // A workspace in /tmp is the same for all.
    let rest = scope
        .writable()
        .iter()
        .fold(output.clone(), |it, root| it.replace(&root.to_ascii_lowercase(), ""));
    let fits = |(signs, _): &&(&[&str], _)| signs.iter().all(|sign| rest.contains(sign));
    let may_write = !scope.writable().is_empty();
    if let Some((_, cause)) = PUZZLES.iter().find(fits).filter(|_| may_write && !exit.succeeded()) {
        return Some((*cause).into());
    }
    // A pipe often hides a failure. But a file that is only shown may have any words in it.
    let ending = output.lines().rev().take(LAST_LINES).collect::<Vec<_>>().join("\n");
    let (output, files) = match exit.succeeded() {
        true => (&ending, &FILE_SYMPTOMS[..2]),
        false => (&output, &FILE_SYMPTOMS[..]),
    };
    let shows = |symptoms: &[&str]| symptoms.iter().any(|symptom| has_words(output, symptom));
    let limit = if shows(files) && scope.writable().is_empty() {
        "only $TMPDIR can be written"
    } else if shows(files) {
        "only the workspace, $TMPDIR and package caches can be written, but not git's config and \
         hooks; credentials are hidden"
    } else if shows(&NETWORK_SYMPTOMS) && !exit.succeeded() {
        "the network can be reached only through $HTTPS_PROXY, and the host's sockets not at all"
    } else {
        return None;
    };
    let way_out = match scope.is_askable(&Claim::new(Kind::Command, "")) {
        true => " If it must have more, run it again with `unsandboxed`, which asks the user.",
        false => "",
    };
    Some(format!("The sandbox may have blocked this: {limit}.{way_out}"))
}

/// `eperm` is also in `filepermissions`.
fn has_words(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(at, _)| !text[..at].ends_with(char::is_alphanumeric))
}
