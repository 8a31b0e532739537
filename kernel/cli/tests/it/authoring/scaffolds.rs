//! What `new` makes, and what becomes of it.

use std::process::Command;
use std::{env, fs};

use super::{CODING, commit, edit, git, greeting, listing, plugins, state, text, with_rust};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_scaffold_is_added_called_and_removed_and_the_install_is_unchanged() {
    let project = Project::new();
    let install = project.library("tools").ancestors().nth(4).unwrap().to_owned();
    let before = listing(&install);
    // A keyword, inside someone else's workspace.
    project.write("Cargo.toml", "[workspace]\nmembers = []\n");
    assert_has(&plugins(&project, &["new", "match"]).expect(0).stdout, &["plugins add ./match"]);

    let added = plugins(&project, &["add", "match"]).expect(0).stdout;
    assert_has(&added, &["Installed `match` 0.1.0", "`coding`", "Tools: greet", "trusted code"]);
    assert_eq!(greeting(&project), "Hello, Ada!");
    assert!(!project.path("match/target").exists());

    edit(&project, "match/src/lib.rs", "{name}!", "{name}?");
    assert_has(&plugins(&project, &["update"]).expect(0).stdout, &["Updated `match`"]);
    edit(&project, "match/src/lib.rs", "{name}?", "{nobody}");
    plugins(&project, &["update", "match"]).expect(1).says(&["`nobody`", "does not build"]);
    assert_eq!(greeting(&project), "Hello, Ada?");

    // Every turn would fail with two tools of one name.
    plugins(&project, &["new", "2nd_one"]).expect(0);
    plugins(&project, &["add", "2nd_one"]).expect(1).says(&["nothing changed", "tool `greet`"]);
    assert_eq!(state(&project, "2nd_one"), None);

    plugins(&project, &["remove", "match"]).expect(0);
    assert!(!project.path(CODING).exists());
    assert_eq!(Vec::from_iter(listing(&project.home.join("plugins")).into_keys()).len(), 1);
    assert_eq!(listing(&install), before);
}

#[test]
fn a_clone_passes_its_test_with_plain_cargo_in_a_fresh_home() {
    let (project, stranger) = (Project::linked(), Project::linked());
    plugins(&project, &["new", "cloned"]).expect(0);
    let checkout = crate::support::checkout().to_str().unwrap();
    for file in listing(&project.path("cloned")).keys() {
        assert!(!fs::read_to_string(file).unwrap().contains(checkout), "{}", file.display());
    }
    let lock = text(&project, "cloned/Cargo.lock");
    let ours = fs::read_to_string(format!("{checkout}/Cargo.lock")).unwrap();
    assert_has(&ours, &Vec::from_iter(lock.lines().filter(|line| line.starts_with("checksum"))));
    commit(&project, "cloned");
    git(&stranger, ".", &["clone", "--quiet", project.path("cloned").to_str().unwrap()]);
    drop(project);

    let mut cargo = Command::new("cargo");
    cargo.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", &stranger.root);
    with_rust(&mut cargo).env("CARGO_PROFILE_DEV_DEBUG", "false").args(["test", "--locked"]);
    let tested = cargo.current_dir(stranger.path("cloned")).ran().expect(0);
    assert_has(&tested.stdout, &["1 passed"]);
    assert!(!tested.stderr.contains("warning"), "{}", tested.stderr);
}

#[test]
fn a_crate_is_not_taken_for_its_namesake_in_the_shared_target_folder() {
    let project = Project::linked();
    for folder in ["a/twin", "b/twin"] {
        plugins(&project, &["new", folder]).expect(0);
    }
    edit(&project, "b/twin/src/lib.rs", "{name}!", "{name} from b");
    plugins(&project, &["add", "a/twin"]).expect(0);
    assert_has(&plugins(&project, &["add", "b/twin"]).expect(0).stdout, &["Replaced", "a/twin"]);
    assert_eq!(greeting(&project), "Hello, Ada from b");
}

#[test]
fn a_plugin_with_required_config_waits_for_it() {
    let project = Project::linked();
    plugins(&project, &["new", "needy"]).expect(0);
    edit(&project, "needy/src/lib.rs", "Option<String>", "String");
    edit(&project, "needy/src/lib.rs", "as_deref().unwrap_or(\"Hello\")", "as_str()");
    let added = plugins(&project, &["add", "needy"]).expect(0).stdout;
    assert_has(
        &added,
        &["not enabled", "[plugins.needy.config]", "greeting = \"...\"  # The word"],
    );
    assert_eq!(state(&project, "needy").unwrap(), "disabled");

    project.write(CODING, text(&project, CODING) + "[plugins.needy.config]\ngreeting = 'Hi'\n");
    plugins(&project, &["add", "needy", "--isolate"]).expect(0);
    assert_has(&text(&project, CODING), &["isolate = true"]);
    assert_eq!(greeting(&project), "Hi, Ada!");
}

#[test]
fn an_unfit_name_is_refused_and_nothing_is_made() {
    let project = Project::linked();
    project.write("taken/notes.txt", "mine");
    let cases = [
        ("My Tool", "such as `my-tool`"),
        ("a\"b", "such as `a-b`"),
        ("日本", "a-z"),
        ("..", "can't name"),
        ("tool_bash", "stock"),
        ("shell", "stock"),
        ("sdk", "SDK's crates"),
        ("taken", "already exists"),
    ];
    for (name, complaint) in cases {
        plugins(&project, &["new", name]).expect(2).says(&[complaint]);
    }
    plugins(&project, &["new"]).expect(2).says(&["usage"]);
    plugins(&project, &["new", "a", "--lang", "cobol"]).expect(2).says(&["--lang python"]);
    assert_eq!(project.workspace.read_dir().unwrap().count(), 1);
    assert_eq!(text(&project, "taken/notes.txt"), "mine");
}

#[test]
fn vendor_replaces_the_sdk_and_nothing_else() {
    let project = Project::linked();
    plugins(&project, &["new", "deep/down"]).expect(0);
    assert_has(&plugins(&project, &["vendor", "deep/down"]).expect(0).stdout, &["up to date"]);
    let before = listing(&project.path("deep/down/sdk"));
    project.write("deep/down/sdk/harness-sdk/src/lib.rs", "// older");
    project.write("deep/down/sdk/harness-sdk/src/gone.rs", "");
    plugins(&project, &["vendor", "deep/down"]).expect(0);
    assert_eq!(listing(&project.path("deep/down/sdk")), before);

    project.write("other/Cargo.toml", "");
    project.write("other/sdk/mine.rs", "mine");
    plugins(&project, &["vendor", "other"]).expect(2).says(&["no copy of the SDK"]);
    assert_eq!(text(&project, "other/sdk/mine.rs"), "mine");
}
