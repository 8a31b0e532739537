//! Each way of getting the harness gives one that works away from the checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{cargo, checkout, command, metadata, names_in, succeed, xtask};

/// Runs a turn with an empty home, and returns the source of each plugin.
fn try_out(prefix: &Path) -> Vec<String> {
    let (home, workspace) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let harness = || {
        let mut harness = command(prefix.join("bin/harness"));
        harness.env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
        harness.env("HARNESS_LLM_API_KEY", "none").current_dir(&workspace);
        harness
    };
    fs::write(workspace.path().join("notes.txt"), "walrus\n").unwrap();
    let server = ModelServer::start([
        Reply::call("read_file", json!({"path": "notes.txt"})),
        Reply::call("bash", json!({"command": "tr a-z A-Z < notes.txt"})),
        Reply::text("It is a walrus."),
    ]);
    let mut turn = harness();
    turn.args(["--provider", "openai", "--model", "any", "--base-url", &server.base_url()]);
    let said = succeed(turn.args(["--approval", "allow", "What is in notes.txt?"]));
    assert_eq!(said.stdout.trim(), "It is a walrus.");
    let results = server.requests()[2].results();
    assert!(results[0].contains("walrus") && results[1].contains("WALRUS"), "{results:?}");

    let listed = succeed(harness().args(["plugins", "list", "--json"])).stdout;
    let rows: Vec<Value> = serde_json::from_str(&listed).unwrap();
    assert!(rows.iter().any(|row| row["name"] == "agent-loop"), "{listed}");
    rows.iter().map(|row| row["source"].as_str().unwrap().into()).collect()
}

/// Runs a turn on a machine that has nothing but a static busybox: no C library, no home and no
/// `/etc`. Returns the names of the files that were copied there.
fn try_out_on_a_bare_machine(prefix: &Path) -> Vec<String> {
    let (home, machine) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for folder in ["bin", "tmp", "work"] {
        fs::create_dir(machine.path().join(folder)).unwrap();
    }
    let find = "command -v busybox || { echo install busybox-static; exit 1; }";
    let busybox = succeed(command("sh").args(["-c", find])).stdout;
    succeed(command("cp").arg(busybox.trim_end()).arg(machine.path().join("bin/busybox")));
    for name in
        succeed(command("busybox").arg("--list")).stdout.lines().filter(|it| *it != "busybox")
    {
        symlink("busybox", machine.path().join("bin").join(name)).unwrap();
    }
    let server = ModelServer::start([
        Reply::call("write_file", json!({"path": "notes.txt", "content": "walrus"})),
        Reply::call("bash", json!({"command": "tr a-z A-Z < notes.txt; test ! -e /lib"})),
        Reply::text("It is a walrus."),
    ]);
    let exec = format!(
        "bwrap --bind '{}' / --dev /dev --proc /proc --clearenv --setenv PATH /bin",
        machine.path().display()
    );
    let mut turn = command(prefix.join("bin/harness"));
    turn.env("HARNESS_HOME", home.path()).env("HARNESS_LLM_API_KEY", "none").current_dir(&home);
    turn.args(["--provider", "openai", "--model", "any", "--base-url", &server.base_url()]);
    turn.args(["--profile", "remote", "--exec", &exec, "--root", "/work"]);
    succeed(turn.args(["--approval", "allow", "Take a note."]));
    assert_eq!(server.requests()[2].results()[1], "WALRUS\n[exit status 0]");

    let only_entry = |folder: PathBuf| folder.join(&names_in(&folder)[0]);
    let temp = machine.path().join("tmp");
    let cache = names_in(&temp).into_iter().find(|name| temp.join(name).join("helpers").exists());
    names_in(&only_entry(temp.join(cache.unwrap()).join("helpers")))
}

fn assert_runs_on_its_own_libraries(prefix: &Path) {
    let plugins = prefix.canonicalize().unwrap().join("lib/harness/plugins");
    for source in try_out(prefix) {
        assert_eq!(Path::new(&source).canonicalize().unwrap().parent().unwrap(), plugins);
    }
}

#[test]
#[ignore = "makes a release build: run `cargo xtask test --real`"]
fn a_release_build_is_installed_and_runs_a_turn() {
    let prefix = TempDir::new().unwrap();
    succeed(xtask(checkout()).args(["install", "--prefix"]).arg(prefix.path()));
    assert_runs_on_its_own_libraries(prefix.path());
    assert_eq!(try_out_on_a_bare_machine(prefix.path()), ["helper"]);
}

#[test]
#[ignore = "makes a release build: run `cargo xtask test --real`"]
fn a_release_build_is_unpacked_and_moved_and_runs_a_turn() {
    let archive = succeed(xtask(checkout()).arg("dist")).stdout;
    let folder = TempDir::new().unwrap();
    succeed(command("tar").current_dir(&folder).args(["-xzf", archive.trim_end()]));
    let moved = folder.path().join("moved here");
    fs::rename(folder.path().join(&names_in(folder.path())[0]), &moved).unwrap();
    assert_runs_on_its_own_libraries(&moved);
}

#[test]
#[ignore = "builds the workspace again: run `cargo xtask test --real`"]
fn cargo_install_from_git_runs_a_turn() {
    let target = PathBuf::from(metadata(checkout())["target_directory"].as_str().unwrap());
    // Always at one path, so that cargo keeps one clone of it.
    let repository = target.join("tmp/repository");
    let commit = commit_working_tree(&repository);
    // Cargo would take the checkout's own builds for this commit's. It keeps those made through
    // another wrapper apart, and still shares the dependencies.
    let wrapper = target.join(format!("tmp/wrapper-{commit}"));
    fs::write(&wrapper, "#!/bin/sh\nexec \"$@\"\n").unwrap();
    fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();
    let prefix = TempDir::new().unwrap();
    let mut install = cargo();
    install.current_dir(&prefix).args(["install", "--locked", "--debug", "--root", ".", "--git"]);
    install.arg(format!("file://{}", repository.display())).arg("--target-dir").arg(&target);
    succeed(install.arg("harness").env("RUSTC_WORKSPACE_WRAPPER", wrapper));
    assert_eq!(names_in(&prefix.path().join("bin")), ["harness"]);
    let sources = try_out(prefix.path());
    assert!(sources.iter().all(|source| source == "linked"), "{sources:?}");
    assert!(try_out_on_a_bare_machine(prefix.path()).contains(&"loader".into()));
}

/// Makes a repository of the checkout's files as they are now. The same files give the same commit.
fn commit_working_tree(repository: &Path) -> String {
    let _ = fs::remove_dir_all(repository);
    fs::create_dir_all(repository).unwrap();
    let git = |args: &[&str]| {
        let mut git = command("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(repository);
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Test");
            git.env(format!("GIT_{role}_EMAIL"), "test@localhost");
            git.env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        succeed(git.args(args))
    };
    git(&["init"]);
    git(&["--work-tree", checkout().to_str().unwrap(), "add", "--all"]);
    git(&["commit", "--message", "The working tree"]);
    git(&["rev-parse", "HEAD"]).stdout.trim_end().into()
}
