//! Links the launcher and the plugins' libraries again, each as a whole program, a third smaller.
//!
//! Cargo can't, since a plugin is an rlib too. Every run maps these files, so their size is its
//! memory and much of its start.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::layout::cannot;
use crate::{Result, order, process};

/// Not worth the time: few runs load these, or they are so large that they gain little.
const LEFT_AS_BUILT: [&str; 14] = [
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
    "otel",
    "scheduler_",
    "workflow",
];
/// They fold equal functions and pack relocations. Not every linker or C library has them.
const FOLDING: [&str; 2] = ["-Clink-arg=-Wl,--icf=all", "-Clink-arg=-Wl,-z,pack-relative-relocs"];

/// A plugin or the launcher, as cargo built it.
pub struct Artifact {
    /// Its crate's name.
    pub name: String,
    /// Its shared library or program.
    pub file: PathBuf,
    /// The same code, to link.
    pub rlib: Option<PathBuf>,
    /// As rustc spells it.
    pub opt_level: String,
    /// A program's `main`.
    pub main: Option<PathBuf>,
}

struct Linking {
    folder: PathBuf,
    flags: Vec<&'static str>,
    /// Whether the last link is left to [`order`].
    is_recorded: bool,
}

/// Gives the file that stands for each.
pub fn all(target: &Path, artifacts: &[Artifact]) -> Result<Vec<PathBuf>> {
    let is_taken = |flag: &&str| process::links_and_runs(target, flag);
    let linking = Linking {
        folder: target.join("release/whole"),
        flags: FOLDING.into_iter().filter(is_taken).collect(),
        is_recorded: order::is_possible(target),
    };
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let turns = turns.map_while(|at| Some((at, artifacts.get(at)?)));
        turns.map(|(at, artifact)| Ok((at, linking.one(artifact)?))).collect::<Result<Vec<_>>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| {
        let workers = Vec::from_iter((0..cores).map(|_| threads.spawn(work)));
        let done = workers.into_iter().map(|it| it.join().unwrap_or(Err("linking failed".into())));
        let mut done = done.collect::<Result<Vec<_>>>()?.concat();
        done.sort();
        Ok(done.into_iter().map(|(_, file)| file).collect())
    })
}

impl Linking {
    fn one(&self, artifact: &Artifact) -> Result<PathBuf> {
        let Artifact { name, file, rlib, opt_level, main } = artifact;
        let is_left = |start: &&str| name.trim_start_matches("harness_").starts_with(start);
        let is_wanted = !is_off("LTO") && !LEFT_AS_BUILT.iter().any(is_left);
        let Some(rlib) = rlib.as_ref().filter(|_| is_wanted) else { return Ok(file.clone()) };
        let folder = self.folder.join(name);
        let whole = folder.join(if main.is_some() { name.as_ref() } else { file_name(file) });
        if is_newer(&whole, file) {
            return Ok(whole);
        }
        eprintln!("     Linking {name}");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).map_err(cannot("create", &folder))?;
        let (source, draft) = (folder.join(format!("{name}_whole.rs")), folder.join("draft"));
        let mut rustc = process::rustc();
        match main {
            Some(main) => rustc.arg(main).arg("--edition=2024"),
            None => {
                let code = format!("extern crate {name};");
                fs::write(&source, code).map_err(cannot("write", &source))?;
                rustc.arg(&source).arg("--crate-type=cdylib")
            }
        };
        rustc.args(["-Clto=fat", "-Ccodegen-units=1", &format!("-Copt-level={opt_level}")]);
        rustc.args(&self.flags).arg("--extern").arg(format!("{name}={}", rlib.display()));
        rustc.arg("-L").arg(rlib.with_file_name("deps")).arg("-o").arg(&draft);
        if self.is_recorded {
            rustc
                .arg("-Csave-temps")
                .arg(format!("--print=link-args={}", record(&whole).display()));
        } else if !is_off("STRIP") {
            rustc.arg("-Cstrip=symbols");
        }
        let failure = format!("`{name}` did not link\n  the release profile must have `lto` on");
        process::finish(rustc.stdout(Stdio::null()), &failure)?;
        remove_bitcode(&folder);
        fs::rename(&draft, &whole).map_err(cannot("write", &whole))?;
        Ok(whole)
    }
}

/// Where the command that linked `whole` is kept.
pub fn record(whole: &Path) -> PathBuf {
    whole.with_extension("link")
}

/// Whether both exist, and `made` was written after `source`.
pub fn is_newer(made: &Path, source: &Path) -> bool {
    let time = |file: &Path| file.metadata().and_then(|it| it.modified()).ok();
    time(made).zip(time(source)).is_some_and(|(made, source)| made > source)
}

/// Whether a variable turns off this setting of the release profile.
pub fn is_off(setting: &str) -> bool {
    env::var_os(format!("CARGO_PROFILE_RELEASE_{setting}"))
        .is_some_and(|it| it == "false" || it == "off")
}

fn file_name(file: &Path) -> &OsStr {
    file.file_name().unwrap_or_default()
}

/// It is nine tenths of the files that rustc leaves, and no link reads it.
fn remove_bitcode(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if file.extension().is_some_and(|ending| ending == "bc") {
            let _ = fs::remove_file(file);
        }
    }
}
