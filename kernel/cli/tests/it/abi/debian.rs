//! A plugin that shares nothing with the host: not a dependency's build, and not the compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::frozen;
use super::rustc::{Build, copy};
use crate::support::{CommandExt, Project};

const PACKAGE: &str = "rustc-web";

fn apt(arguments: &[&str]) -> Command {
    let mut apt = Command::new("apt-get");
    apt.args(arguments).env("LC_ALL", "C");
    apt
}

/// The folder that has Debian's compiler as `usr/bin/rustc`. The package is unpacked, and not
/// installed, so that it can't get in the way of rustup.
pub fn unpack_compiler() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE);
    if root.exists() {
        return root;
    }
    let plan = || apt(&["install", "--simulate", "--no-install-recommends", PACKAGE]).ran();
    let (build, mut planned) = (Build::new(), plan());
    if planned.status != Some(0) {
        apt(&["update"]).ran().expect(0);
        planned = plan();
    }
    let planned = planned.expect(0).stdout;
    // An upgrade has the installed version between the name and the parenthesis.
    let new = planned.lines().filter_map(|line| line.strip_prefix("Inst ")?.split_once(" ("));
    let new: Vec<_> = new.map(|(name, _)| name).filter(|name| !name.contains(' ')).collect();
    if !new.contains(&PACKAGE) {
        return "/".into();
    }
    let (archives, unpacked) = (build.path("archives"), build.path("unpacked"));
    fs::create_dir(&archives).unwrap();
    apt(&["download"]).args(new).current_dir(&archives).ran().expect(0);
    for archive in archives.read_dir().unwrap() {
        Command::new("dpkg").arg("-x").arg(archive.unwrap().path()).arg(&unpacked).ran().expect(0);
    }
    fs::rename(unpacked, &root).unwrap();
    root
}

/// The version that rustc wrote into what it linked.
fn compiler_of(file: impl AsRef<Path>) -> String {
    let mut readelf = Command::new("readelf");
    let notes = readelf.arg("--string-dump=.comment").arg(file.as_ref()).ran().expect(0).stdout;
    let version = notes.split_once("rustc version ").expect(&notes).1;
    version.split_whitespace().next().unwrap().into()
}

#[test]
#[ignore = "downloads Debian's rustc-web with apt"]
fn a_plugin_from_another_compiler_runs() {
    let (root, build, project) = (unpack_compiler(), Build::new(), Project::new());
    copy(&frozen::folder(), &build.path("frozen"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--target-dir=target"]).current_dir(build.path("frozen"));
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    cargo.env("RUSTC", root.join("usr/bin/rustc")).env("LD_LIBRARY_PATH", libraries);
    cargo.ran().expect(0);

    let library = build.path("frozen/target/debug/libfrozen.so");
    assert_ne!(compiler_of(&library), compiler_of(project.command().get_program()));
    frozen::exercise(&project, &library);
}
