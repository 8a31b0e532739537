//! Links the plugins' libraries again, each as a whole program, which takes a third off them.
//!
//! Cargo can't, since a plugin is an rlib too. Every run maps these files, so their size is its
//! memory and much of its start.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;
use crate::layout::cannot;
use crate::process;

/// Not worth the time: few runs load these, or they are so large that they gain little.
const LEFT_AS_BUILT: [&str; 11] = [
    "cmd_",
    "search_",
    "slash_",
    "mcp_",
    "ui_acp",
    "ui_terminal",
    "media",
    "link",
    "hooks",
    "output_schema",
    "tool_web",
];
/// They fold equal functions and pack relocations. Not every linker or C library has them.
const FOLDING: [&str; 2] = ["-Clink-arg=-Wl,--icf=all", "-Clink-arg=-Wl,-z,pack-relative-relocs"];

/// A plugin as cargo built it.
pub struct Artifact {
    /// Its crate's name.
    pub name: String,
    /// Its shared library.
    pub library: PathBuf,
    /// The same code, to link.
    pub rlib: Option<PathBuf>,
    /// As rustc spells it.
    pub opt_level: String,
}

/// Gives the library to ship for each.
pub fn all(target: &Path, artifacts: &[Artifact]) -> Result<Vec<PathBuf>> {
    let folder = target.join("release/whole");
    fs::create_dir_all(&folder).map_err(cannot("create", &folder))?;
    let is_taken = |flag: &&str| process::links_and_runs(target, flag);
    let flags = Vec::from_iter(FOLDING.into_iter().filter(is_taken));
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = std::iter::from_fn(|| artifacts.get(next.fetch_add(1, Ordering::Relaxed)));
        turns.map(|artifact| one(artifact, &folder, &flags)).collect::<Result<Vec<_>>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| {
        let workers = Vec::from_iter((0..cores).map(|_| threads.spawn(work)));
        let done = workers.into_iter().map(|it| it.join().unwrap_or(Err("linking failed".into())));
        Ok(done.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn one(artifact: &Artifact, folder: &Path, flags: &[&str]) -> Result<PathBuf> {
    let Artifact { name, library, rlib, opt_level } = artifact;
    let built = library.metadata().map_err(cannot("read", library))?;
    let is_left = |start: &&str| name.trim_start_matches("harness_").starts_with(start);
    let Some(rlib) = rlib.as_ref().filter(|_| !is_off("LTO") && !LEFT_AS_BUILT.iter().any(is_left))
    else {
        return Ok(library.clone());
    };
    let whole = folder.join(library.file_name().unwrap_or_default());
    let made = whole.metadata().and_then(|it| it.modified());
    if made.is_ok_and(|made| built.modified().is_ok_and(|built| made > built)) {
        return Ok(whole);
    }
    eprintln!("     Linking {name}");
    let (source, draft) = (folder.join(format!("{name}_whole.rs")), whole.with_extension("part"));
    fs::write(&source, format!("extern crate {name};")).map_err(cannot("write", &source))?;
    let mut rustc = linker(&source, opt_level);
    rustc.args(flags).arg("--extern").arg(format!("{name}={}", rlib.display()));
    rustc.arg("-L").arg(rlib.with_file_name("deps")).arg("-o").arg(&draft);
    let failure = format!("`{name}` did not link\n  the release profile must have `lto` on");
    process::finish(&mut rustc, &failure)?;
    fs::rename(&draft, &whole).map_err(cannot("write", &whole))?;
    Ok(whole)
}

fn linker(source: &Path, opt_level: &str) -> Command {
    let mut rustc = process::rustc();
    rustc.arg(source).args(["--crate-type=cdylib", "-Clto=fat", "-Ccodegen-units=1"]);
    rustc.arg(format!("-Copt-level={opt_level}")).stdout(Stdio::null());
    // A profiler wants the symbols.
    if !is_off("STRIP") {
        rustc.arg("-Cstrip=symbols");
    }
    rustc
}

/// Whether a variable turns off this setting of the release profile.
fn is_off(setting: &str) -> bool {
    env::var_os(format!("CARGO_PROFILE_RELEASE_{setting}"))
        .is_some_and(|it| it == "false" || it == "off")
}
