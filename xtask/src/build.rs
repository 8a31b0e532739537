//! Builds the thin launcher and the plugins' libraries.
//!
//! Cargo gives a dependency the features that the selected packages ask for, and keeps only one
//! build of a shared library. A selection that varied would therefore rebuild every plugin. So the
//! light plugins are always built together, and each heavy one by itself.

use std::env::consts::DLL_SUFFIX;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::relink::{self, Artifact};
use crate::workspace::{LAUNCHER, Package, Workspace, items, text};
use crate::{Result, order, process};

const THIN: &str = "harness-thin";
const HELPER: &str = "harness-helper";
/// Selects the cargo profile of the heavy plugins.
pub const HEAVY: &str = "--profile=heavy";
const STATIC: &str = "-Ctarget-feature=+crt-static";

/// What a build is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// To run from the checkout.
    Dev,
    /// To ship.
    Release,
    /// One heavy plugin, for either.
    Heavy,
}

/// The files that cargo made.
#[derive(Default)]
pub struct Built {
    /// The launcher that links no plugin.
    pub launcher: PathBuf,
    /// What is copied to other machines.
    pub helper: PathBuf,
    /// One for each plugin.
    pub libraries: Vec<PathBuf>,
    /// What the build that is under way has made.
    artifacts: Vec<Artifact>,
}

impl Built {
    /// Builds the launcher, the helper and every plugin that is not heavy.
    pub fn light(workspace: &Workspace, mode: Mode) -> Result<Self> {
        let mut built = Self::default();
        built.collect(workspace, Self::select_light(workspace, mode), mode)?;
        if mode == Mode::Release {
            built.add_helper(workspace)?;
            order::all(workspace, &mut built)?;
        }
        Ok(built)
    }

    /// Builds the program that times calls, with its library beside it, and gives its path.
    pub fn pace(workspace: &Workspace) -> Result<PathBuf> {
        let mut command = Self::select_light(workspace, Mode::Release);
        command.args(["--package=harness-fixture-pace", "--bin=pace"]);
        let mut built = Self::default();
        built.run(workspace, command, Mode::Release, &[])?;
        Ok(built.launcher.with_file_name("pace"))
    }

    fn select_light(workspace: &Workspace, mode: Mode) -> Command {
        let mut command = workspace.cargo("build");
        command.args(["--lib", "--bin", THIN, "--no-default-features", "--features=thin"]);
        if mode == Mode::Dev {
            // This turns on the features of dev-dependencies. With those, and with every package
            // selected, the libraries are the very ones that `cargo test --workspace` builds.
            command.args(["--examples", "--bin", HELPER, "--features=helper"]);
        }
        for package in workspace.packages.iter().filter(|package| !package.is_heavy) {
            let is_launcher = package.name == LAUNCHER;
            if is_launcher || package.is_plugin || mode == Mode::Dev {
                command.args(["--package", &package.name]);
                if package.has_default_features && !is_launcher {
                    command.arg(format!("--features={}/default", package.name));
                }
            }
        }
        command
    }

    /// Its feature makes every light plugin a dependency, so their builds are used as they are. It
    /// links only those that it names, and only that last step is static.
    fn add_helper(&mut self, workspace: &Workspace) -> Result<()> {
        let mut command = workspace.cargo("rustc");
        command.args(["--package", LAUNCHER, "--bin", HELPER, "--features=helper"]);
        let is_static = process::links_and_runs(&workspace.target, STATIC);
        if !is_static && cfg!(target_os = "linux") {
            eprintln!(
                "note: there is no static C library, so the helper will carry this one along"
            );
        }
        let linking: &[&str] = if is_static { &["--", STATIC] } else { &[] };
        let mut built = Self::default();
        built.run(workspace, command, Mode::Release, linking)?;
        self.helper = built.helper;
        Ok(())
    }

    /// Builds a heavy plugin, which is always optimised. It would gain little from being linked again.
    pub fn add(&mut self, workspace: &Workspace, plugin: &Package) -> Result<()> {
        let mut command = workspace.cargo("build");
        command.args(["--lib", "--package", &plugin.name]);
        self.run(workspace, command, Mode::Heavy, &[])?;
        self.libraries.extend(self.artifacts.drain(..).map(|artifact| artifact.file));
        Ok(())
    }

    fn collect(&mut self, workspace: &Workspace, cargo: Command, mode: Mode) -> Result<()> {
        self.run(workspace, cargo, mode, &[])?;
        let mut artifacts = std::mem::take(&mut self.artifacts);
        // The launcher takes the longest to link.
        artifacts.sort_by_key(|artifact| artifact.main.is_none());
        let files = match mode {
            Mode::Release => relink::all(&workspace.target, &artifacts)?,
            _ => artifacts.iter().map(|artifact| artifact.file.clone()).collect(),
        };
        for (artifact, file) in artifacts.iter().zip(files) {
            match artifact.main {
                Some(_) => self.launcher = file,
                None => self.libraries.push(file),
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        workspace: &Workspace,
        mut cargo: Command,
        mode: Mode,
        last: &[&str],
    ) -> Result<()> {
        cargo.args(match mode {
            Mode::Dev => &["--quiet"][..],
            Mode::Release => &["--release"],
            Mode::Heavy => &["--quiet", HEAVY],
        });
        cargo.arg("--message-format=json-render-diagnostics").args(last).stdout(Stdio::piped());
        let mut child = cargo.spawn().map_err(|error| process::cannot_start(&cargo, &error))?;
        let lines = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
        for line in lines.map_while(Result::ok) {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            let name = text(&message["target"]["name"]);
            // Cargo can't be quiet only when idle, so the progress is told here.
            if mode != Mode::Release
                && message["fresh"] == false
                && !name.starts_with("build-script")
            {
                eprintln!("    Compiled {name}");
            }
            self.note(workspace, &message);
        }
        match child.wait() {
            Ok(status) if status.success() => Ok(()),
            _ => Err("the build failed".into()),
        }
    }

    fn note(&mut self, workspace: &Workspace, message: &Value) {
        let target = &message["target"];
        let is_ours = |plugin: &Package| target["name"] == plugin.name.replace('-', "_");
        let opt_level = text(&message["profile"]["opt_level"]).into();
        if let (THIN, Some(path)) = (text(&target["name"]), message["executable"].as_str()) {
            self.launcher = path.into();
            self.artifacts.push(Artifact {
                name: LAUNCHER.into(),
                file: path.into(),
                rlib: Some(self.launcher.with_file_name(format!("lib{LAUNCHER}.rlib"))),
                opt_level,
                main: Some(text(&target["src_path"]).into()),
            });
        } else if let (HELPER, Some(path)) = (text(&target["name"]), message["executable"].as_str())
        {
            self.helper = path.into();
        } else if workspace.packages.iter().filter(|package| package.is_plugin).any(is_ours) {
            let files = || items(&message["filenames"]).map(text);
            let file = |ending| files().find(|file| file.ends_with(ending)).map(PathBuf::from);
            self.artifacts.extend(file(DLL_SUFFIX).map(|library| Artifact {
                name: text(&target["name"]).into(),
                file: library,
                rlib: file(".rlib"),
                opt_level,
                main: None,
            }));
        }
    }
}
