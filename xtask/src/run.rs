//! `cargo xtask run`: the shipped form, straight from the checkout.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use crate::build::{Built, Mode};
use crate::layout::{Layout, Placing};
use crate::workspace::{Package, Workspace, items, text};
use crate::{Result, process};

/// The harness's flags that can change which plugins it starts. Each takes a value.
const COMPOSING: [&str; 8] =
    ["--profile", "--config", "-c", "--set", "--workspace", "-C", "--provider", "-p"];

/// Where cargo adds the build folders for the program that it runs.
const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// Becomes the harness, so that input, signals and the exit status are its own.
pub fn run(workspace: &Workspace, args: &[OsString]) -> Result<()> {
    let mut built = Built::light(workspace, Mode::Dev)?;
    for plugin in needed_heavy_plugins(workspace, &built.launcher, args) {
        built.add(workspace, plugin, Mode::Dev)?;
    }
    let layout = Layout::open(&workspace.target.join("run"))?;
    layout.fill(&built, Placing::Link, |_| true)?;
    let mut harness = process::command(layout.launcher());
    drop(layout);

    // The commands that the harness runs should not find this checkout's libraries.
    let folders = env::var_os(LIBRARY_PATH).unwrap_or_default();
    let kept = env::split_paths(&folders).filter(|folder| !folder.starts_with(&workspace.target));
    match env::join_paths(kept) {
        Ok(kept) if !kept.is_empty() => harness.env(LIBRARY_PATH, kept),
        _ => harness.env_remove(LIBRARY_PATH),
    };
    let error = harness.args(args).exec();
    Err(format!("cannot start {}: {error}", harness.get_program().display()))
}

fn needed_heavy_plugins<'a>(
    workspace: &'a Workspace,
    launcher: &Path,
    args: &[OsString],
) -> Vec<&'a Package> {
    let mut heavy: Vec<_> = workspace.heavy_plugins().collect();
    if !heavy.is_empty() {
        let mut list = process::command(launcher);
        list.args(composing(args)).args(["plugins", "list", "--json"]);
        // If the config is at fault, the harness is about to say so itself.
        let rows = process::json(&mut list).unwrap_or_default();
        let enabled = || items(&rows).filter(|row| row["state"] != "disabled");
        heavy.retain(|plugin| {
            enabled().any(|row| plugin.name.strip_prefix("harness-") == Some(text(&row["name"])))
        });
    }
    heavy
}

/// Leaves out the rest, since a task or a subcommand would run in place of the listing.
fn composing(args: &[OsString]) -> Vec<&OsString> {
    let mut args = args.iter().take_while(|arg| *arg != "--");
    let mut kept = Vec::new();
    while let Some(arg) = args.next() {
        let word = arg.to_string_lossy();
        let has_value = |flag: &&str| {
            word.strip_prefix(flag).is_some_and(|rest| flag.len() == 2 || rest.starts_with('='))
        };
        if COMPOSING.contains(&&*word) {
            kept.push(arg);
            kept.extend(args.next());
        } else if COMPOSING.iter().any(has_value) {
            kept.push(arg);
        }
    }
    kept
}
