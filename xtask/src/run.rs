//! `cargo xtask run`: the shipped form, straight from the checkout.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use crate::build::{Built, Mode};
use crate::layout::{Layout, Placing};
use crate::workspace::{Package, Workspace};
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
    let layout = Layout::open(&workspace.target.join("run"))?;
    layout.fill(&built, Placing::Link, |_| false)?;
    for plugin in needed_heavy_plugins(workspace, &layout.launcher(), args) {
        built.add(workspace, plugin)?;
    }
    // One that an earlier run built stays, so that a conversation can turn to it.
    let is_heavy =
        |file: &OsString| workspace.heavy_plugins().any(|it| *file == *it.library_name());
    layout.fill(&built, Placing::Link, |file| !is_heavy(file))?;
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
        let mut show = process::command(launcher);
        show.args(composing(args)).args(["config", "show"]).stdin(Stdio::null());
        // If the config is at fault, the harness is about to say so itself.
        let shown = show.output().map(|output| output.stdout).unwrap_or_default();
        let shown = String::from_utf8_lossy(&shown);
        heavy.retain(|plugin| shown.split("[plugins.").any(|row| needs(row, plugin)));
    }
    heavy
}

/// Whether a row, as `config show` gives it, is the plugin's own, or has a setting that wants it.
fn needs(row: &str, plugin: &Package) -> bool {
    let settings = || row.lines().filter_map(|line| line.split_once(" = "));
    let has = |key: &str, value: &str| settings().any(|it| it.0 == key && it.1.starts_with(value));
    let name = plugin.name.trim_start_matches("harness-");
    let is_own = has("use", &format!("\"{name}\"")) && !has("if_installed", "true");
    let is_wanting = |(key, value): &(String, String)| {
        let Some((_, key)) =
            key.split_once('.').filter(|(id, _)| row.starts_with(&format!("{id}]")))
        else {
            return false;
        };
        let is_it = |own: &str| {
            own.strip_prefix(&format!("config.{key}"))
                .is_some_and(|it| ["", ".provider"].contains(&it))
        };
        settings().any(|(own, given)| {
            is_it(own) && given.to_lowercase().contains(&format!("\"{value}\""))
        })
    };
    !has("enabled", "false") && (is_own || plugin.wanted_by.iter().any(is_wanting))
}

/// Leaves out the rest, since a task or a subcommand would run in place of the listing.
fn composing(args: &[OsString]) -> Vec<&OsString> {
    let mut args = args.iter().take_while(|arg| *arg != "--");
    let mut kept = Vec::new();
    while let Some(arg) = args.next() {
        let word = match arg.to_string_lossy() {
            // As in `-vp local`.
            word if word.starts_with("-v") => {
                format!("-{}", word[1..].trim_start_matches('v')).into()
            }
            word => word,
        };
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
