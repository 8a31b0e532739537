//! How cargo is run.

use super::{edit, false_cargo, fixture, greeting, plugins, plugins_command, text};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_build_obeys_the_user_and_the_plugin_and_not_what_surrounds_it() {
    let project = Project::linked();
    false_cargo(&project, &format!("touch {:?}; exit 1", project.path("wrapped")));
    project.write(".cargo/config.toml", "build.rustc-wrapper = 'bin/cargo'");
    plugins(&project, &["new", "surrounded"]).expect(0);
    project.write("../.cargo/config.toml", "env.USERS = 'user'");
    project.write("surrounded/.cargo/config.toml", "env.OWN = 'own'");
    let both = r#"{name} {} {}", env!("USERS"), env!("OWN")"#;
    edit(&project, "surrounded/src/lib.rs", "{name}!\"", both);
    plugins(&project, &["add", "surrounded"]).expect(0);
    assert_eq!(greeting(&project), "Hello, Ada user own");
    assert!(!project.path("wrapped").exists());
}

/// Runs `harness plugins` with a cargo that fails, and gives what that was asked.
fn asked_of_cargo(project: &Project, words: &[&str]) -> String {
    let log = project.write("asked", "");
    let line = "in $(pwd), to $CARGO_TARGET_DIR, with $CARGO_HOME: $*";
    let mut command = plugins_command(project, words);
    command.env("PATH", false_cargo(project, &format!("echo \"{line}\" >> {log:?}; exit 1")));
    command.env("CARGO_TARGET_DIR", "out").env("CARGO_HOME", "crates").ran();
    text(project, "asked")
}

#[test]
fn cargo_starts_outside_the_workspace_and_relative_paths_keep_their_meaning() {
    let project = Project::linked();
    let (home, here) = (project.root.display(), project.workspace.display());
    let (start, manifest) = (format!("in {home},"), format!("--manifest-path {here}/"));
    assert_has(&asked_of_cargo(&project, &["new", "far"]), &[&start, &manifest]);
    let paths = format!("to {here}/out, with {here}/crates:");
    assert_has(&asked_of_cargo(&project, &["add", "far"]), &[&start, &manifest, &paths]);
}

#[test]
fn what_is_packed_is_optimised_unless_it_is_to_be_quick() {
    let project = Project::linked();
    project.write("crate/Cargo.toml", "[package]\nname = 'x'");
    let path = false_cargo(&project, &format!("echo '{{\"filenames\": [{:?}]}}'", fixture("loop")));
    plugins_command(&project, &["add", "crate"]).env("PATH", path).ran().expect(0);
    let cases: [(&[&str], bool); 5] = [
        (&["pack", "crate"], true),
        (&["pack", "crate", "--quick"], false),
        (&["pack", "fixture-loop"], true),
        (&["add", "crate"], false),
        (&["add", "crate", "--release"], true),
    ];
    for (words, is_optimised) in cases {
        let asked = asked_of_cargo(&project, words);
        assert_has(&asked, &["--crate-type=cdylib"]);
        assert_eq!(asked.contains("--release"), is_optimised, "{words:?}");
    }
}
