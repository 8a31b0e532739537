//! Each chore, with real cargo, on a toy workspace.

use std::env::consts::{ARCH, DLL_SUFFIX, OS};
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use crate::support::{command, exit_with, names_in, succeed};
use crate::toy::Toy;

#[track_caller]
fn assert_plugins(prefix: &Path, expected: &[&str]) {
    let files = expected.iter().map(|name| format!("libharness_{name}{DLL_SUFFIX}"));
    assert_eq!(names_in(&prefix.join("lib/harness/plugins")), Vec::from_iter(files));
    assert_eq!(names_in(&prefix.join("bin")), ["harness"]);
    assert_eq!(succeed(&mut command(prefix.join("lib/harness/helper"))).stdout, "helping");
}

#[test]
fn run_becomes_the_harness_and_builds_a_heavy_plugin_on_demand() {
    let toy = Toy::new();
    let stage = toy.root.join("out/run");
    toy.append("input", "piped");
    let input = File::open(toy.root.join("input")).unwrap();
    let said = exit_with(7, toy.xtask(&["run", "--help", "a task"]).stdin(input));
    assert_eq!(said.stdout, format!("--help a task in {}/kernel\npiped", toy.root.display()));
    assert!(said.stderr.contains("Compiled harness_one"), "{}", said.stderr);
    assert_plugins(&stage, &["one", "two"]);

    let said = exit_with(7, &mut toy.xtask(&["run", "-m", "x", "--profile", "big", "a task"]));
    assert!(!said.stderr.contains("harness_one"), "{}", said.stderr);
    assert_plugins(&stage, &["big", "one", "two"]);

    let said = exit_with(7, &mut toy.xtask(&["run"]));
    assert!(!said.stderr.contains("Compiled"), "{}", said.stderr);
    assert_plugins(&stage, &["big", "one", "two"]);

    for (flags, plugins) in [
        (["--set", "size=huge"], &["big", "one", "two"][..]),
        (["--set", "size=small"], &["one", "two"]),
        (["--set", "size.provider=huge"], &["big", "one", "two"]),
        (["--set", "sizes=huge"], &["one", "two"]),
        (["--profile", "off"], &["one", "two"]),
    ] {
        fs::remove_dir_all(&stage).unwrap();
        exit_with(7, toy.xtask(&["run"]).args(flags));
        assert_plugins(&stage, plugins);
    }
}

#[test]
fn run_and_test_share_their_builds() {
    let toy = Toy::new();
    exit_with(7, &mut toy.xtask(&["run"]));
    let tested = succeed(&mut toy.xtask(&["test"]));
    assert!(!tested.stderr.contains("Compiling harness-one"), "{}", tested.stderr);
    assert!(!tested.stderr.contains("harness-big"), "{}", tested.stderr);
    assert_eq!(exit_with(7, &mut toy.xtask(&["run"])).stderr, "");
}

#[test]
fn real_tests_run_only_when_asked_for() {
    let toy = Toy::new();
    toy.append("kernel/core/src/lib.rs", "#[test] #[ignore] fn slow() { panic!() }");
    succeed(&mut toy.xtask(&["test"]));
    succeed(&mut toy.xtask(&["test", "--real", "another"]));
    succeed(&mut toy.xtask(&["test", "--real", "--skip", "slow"]));
    let said = exit_with(1, &mut toy.xtask(&["test", "--real"]));
    assert!(said.stdout.contains("slow ... FAILED"), "{}", said.stdout);
}

#[test]
fn install_replaces_a_running_copy_and_removes_only_its_own() {
    let toy = Toy::new();
    let (prefix, home) = (toy.root.join("opt"), toy.root.join("home"));
    let said = succeed(&mut toy.xtask(&["install", "--all", "--prefix", "../opt"]));
    assert!(said.stderr.contains("opt/bin is not on PATH"), "{}", said.stderr);
    assert_plugins(&prefix, &["big", "one", "two"]);

    toy.append(&format!("opt/lib/harness/plugins/libharness_theirs{DLL_SUFFIX}"), "");
    let mut running = command(prefix.join("bin/harness"));
    let mut running = running.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let path = format!("{}:{}/bin", std::env::var("PATH").unwrap(), prefix.display());
    let said = succeed(toy.xtask(&["install", "--prefix=../opt"]).env("PATH", path));
    assert!(!said.stderr.contains("PATH"), "{}", said.stderr);
    assert_plugins(&prefix, &["one", "theirs", "two"]);
    assert_eq!(running.wait().unwrap().code(), Some(7));

    // The toolchain's files stay where they are when the home moves.
    let mut by_default = toy.xtask(&["install"]);
    let rustup = std::env::home_dir().unwrap().join(".rustup");
    by_default.env("RUSTUP_HOME", std::env::var_os("RUSTUP_HOME").unwrap_or(rustup.into()));
    succeed(by_default.env("HOME", &home));
    assert_plugins(&home.join(".local"), &["one", "two"]);
}

#[test]
fn dist_prints_the_path_of_its_archive() {
    let toy = Toy::new();
    let dist = |args| succeed(&mut toy.xtask(args));
    assert!(dist(&["dist", "--all"]).stderr.contains("Linking harness_one"));
    let again = dist(&["dist"]);
    assert!(!again.stderr.contains("Linking"), "{}", again.stderr);
    let archive = again.stdout;
    succeed(command("tar").current_dir(&toy.root).args(["-xzf", archive.trim_end()]));
    let unpacked = toy.root.join(format!("harness-1.2.3-{ARCH}-{OS}"));
    assert_eq!(names_in(&unpacked), ["LICENSE", "README.md", "bin", "lib"]);
    assert_plugins(&unpacked, &["one", "two"]);
    exit_with(7, &mut command(unpacked.join("bin/harness")));
}

#[test]
fn a_mistake_is_explained() {
    let toy = Toy::new();
    let check = |status, args: &[&str], words: &str| {
        let said = exit_with(status, &mut toy.xtask(args));
        assert!(said.stderr.contains(words) && said.stdout.is_empty(), "{}", said.stderr);
    };
    check(2, &["instal"], "there is no command `instal`");
    check(2, &["dist", "--real"], "`dist` does not take `--real`");
    check(2, &["bench", "step"], "kernel, steps, search");
    check(2, &["install", "--prefix"], "`--prefix` needs a folder");
    check(2, &["install", "--prefix", "--all"], "`--prefix` needs a folder");
    check(1, &["install", "--prefix", "../LICENSE"], "choose a folder that you can write");
    toy.append("plugins/one/src/lib.rs", "not Rust");
    check(1, &["run"], "plugins/one/src/lib.rs:1");
    fs::remove_file(toy.root.join("Cargo.lock")).unwrap();
    check(1, &["run"], "--locked");
}
