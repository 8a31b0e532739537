//! The sources that `add` takes, and `update`.

use std::fs::{self, File};
use std::time::SystemTime;

use super::{
    CODING, commit, edit, fixture, git, greeting, plugins, plugins_command, process_plugin,
    running_mark, state, text,
};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_crate_in_a_repository_is_built_at_its_commit() {
    let project = Project::linked();
    plugins(&project, &["new", "repo/crates/fetched"]).expect(0);
    let commit = commit(&project, "repo");
    edit(&project, "repo/crates/fetched/src/lib.rs", "{name}!", "{name}, uncommitted");
    let url = format!("file://{}", project.path("repo").display());
    let added = plugins(&project, &["add", &url, "--dir", "crates/fetched"]).expect(0);
    assert_has(&added.stdout, &[&commit[..12]]);
    assert_has(&text(&project, "../home/plugins/added/fetched/record.json"), &[&commit, &url]);
    assert_eq!(greeting(&project), "Hello, Ada!");
}

#[test]
fn update_follows_a_branch_and_keeps_to_a_commit() {
    let project = Project::linked();
    process_plugin(&project, "repo", "one");
    let first = commit(&project, "repo");
    git(&project, "repo", &["checkout", "--quiet", "-b", "next"]);
    let url = format!("file://{}", project.path("repo").display());
    plugins(&project, &["add", &url, "--rev", "next"]).expect(0);
    assert_has(&plugins(&project, &["update"]).expect(0).stdout, &["unchanged"]);

    edit(&project, CODING, "run.sh\"]", "run.sh\", \"mine\"]");
    process_plugin(&project, "repo", "two");
    let second = commit(&project, "repo");
    git(&project, "repo", &["checkout", "--quiet", "--detach", &first]);
    let updated = plugins(&project, &["update", "fixture-probe"]).expect(0);
    assert_has(&updated.stdout, &["Updated", &first[..12], &second[..12]]);
    assert_eq!(running_mark(&project), "two mine");

    plugins(&project, &["add", &url, "--rev", &first[..8]]).expect(0);
    git(&project, "repo", &["tag", &first[..8], &second]);
    // A clone gets the branch that is checked out as its own.
    git(&project, "repo", &["checkout", "--quiet", "-b", &first, "next"]);
    plugins(&project, &["update"]).expect(0);
    assert_eq!(running_mark(&project), "one mine");
    plugins(&project, &["add", &url, "--rev", &first[..8]]).expect(2).says(&["both a commit"]);

    plugins(&project, &["add", &url, "--rev=--help"]).expect(2).says(&["no revision `--help`"]);
    plugins(&project, &["add", &url, "--dir", ".."]).expect(2).says(&["no folder .."]);
}

#[test]
fn what_is_no_source_is_refused_with_a_remedy() {
    let project = Project::linked();
    project.write("empty/notes.txt", "notes");
    project.write("odd/harness-plugin.toml", "name = '../x'\ncommand = ['sh']");
    project.write("crate/Cargo.toml", "[package]\nname = 'x'");
    let cases: [(&[&str], &str); 8] = [
        (&["missing"], "git URL"),
        (&["--", "--upload-pack=false:x"], "cannot open"),
        (&["ext::false"], "cannot open"),
        (&["empty"], "neither a Cargo.toml"),
        (&["empty/notes.txt"], "neither a library"),
        (&["empty", "--sha256", "0"], "does not apply"),
        (&["odd"], "can't name a plugin"),
        (&["empty", "odd"], "too many"),
    ];
    for (words, complaint) in cases {
        plugins(&project, &[&["add"], words].concat()).expect(2).says(&[complaint]);
    }
    for (word, remedy) in [("crate", "install Rust"), ("file:///nowhere", "install git")] {
        plugins_command(&project, &["add", word]).env("PATH", "").ran().expect(2).says(&[remedy]);
    }
    let stock = crate::support::built_library("harness-tool-basics");
    plugins(&project, &["add", stock.to_str().unwrap()]).expect(2).says(&["stock"]);
    plugins(&project, &["remove", "tool-bash"]).expect(2).says(&["enabled = false"]);
    assert!(!project.path(CODING).exists());
}

#[test]
fn a_plugin_that_does_not_start_changes_nothing() {
    let project = Project::linked();
    process_plugin(&project, "probe", "good");
    plugins(&project, &["add", "probe"]).expect(0);
    let before = text(&project, CODING);
    project.write("probe/run.sh", "echo 'no such module' >&2; exit 3");
    plugins(&project, &["update"]).expect(1).says(&["does not load", "no such module"]);
    assert_eq!(text(&project, CODING), before);
    assert_eq!(running_mark(&project), "good");

    // It is tried with the config that it will get.
    process_plugin(&project, "probe", "better");
    project.write(CODING, before + "config.listen = 'failing-start'\n");
    plugins(&project, &["update"]).expect(1).says(&["nothing changed", "not today"]);
}

#[test]
fn plugins_that_are_added_at_once_all_arrive() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    let sources = ["probe", &fixture("loop")];
    for adding in sources.map(|source| plugins_command(&project, &["add", source]).start()) {
        adding.wait().expect(0);
    }
    for id in ["fixture-probe", "fixture-loop"] {
        assert_eq!(state(&project, id).unwrap(), "active");
    }
}

#[test]
fn a_plugin_is_tried_with_the_arguments_that_the_user_appended() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    plugins(&project, &["add", "probe"]).expect(0);
    edit(&project, CODING, "run.sh\"]", "run.sh\", \"--old\"]");
    edit(&project, "probe/run.sh", "exec", "[ $# = 0 ] || { echo \"no $1\" >&2; exit 2; }\nexec");
    plugins(&project, &["update"]).expect(1).says(&["nothing changed", "no --old"]);
    assert_eq!(running_mark(&project), "one --old");
}

#[test]
fn a_version_stays_for_a_day_after_it_is_replaced() {
    let project = Project::linked();
    let add = |mark| {
        process_plugin(&project, "probe", mark);
        plugins(&project, &["add", "probe"]).expect(0);
        let record = text(&project, "../home/plugins/added/fixture-probe/record.json");
        let record: serde_json::Value = serde_json::from_str(&record).unwrap();
        std::path::Path::new(record["command"][1].as_str().unwrap()).parent().unwrap().to_owned()
    };
    let age = |folder| File::open(folder).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let first = add("one");
    age(&first);
    let second = add("two");
    add("three");
    assert!(first.exists());
    age(&first);
    add("four");
    assert!(!first.exists() && second.exists());
}

#[test]
fn only_a_plugins_own_library_is_deleted_or_replaced() {
    let project = Project::linked();
    let built = std::path::PathBuf::from(fixture("probe"));
    let library = project.home.join("plugins").join(built.file_name().unwrap());
    plugins(&project, &["add", &fixture("probe")]).expect(0);
    process_plugin(&project, "probe", "one");
    plugins(&project, &["add", "probe"]).expect(0);
    assert!(!library.exists());

    // As a plugin called `fixture_probe` would have it.
    project.write(&library, "another's");
    process_plugin(&project, "probe", "two");
    plugins(&project, &["update"]).expect(0);
    fs::remove_file(project.path("probe/harness-plugin.toml")).unwrap();
    project.write("probe/Cargo.toml", "[package]\nname = 'x'");
    let path = super::false_cargo(&project, &format!("echo '{{\"filenames\": [{built:?}]}}'"));
    let updated = plugins_command(&project, &["update"]).env("PATH", path).ran();
    updated.expect(1).says(&["another plugin"]);
    plugins(&project, &["remove", "fixture-probe"]).expect(0);
    assert_eq!(fs::read(library).unwrap(), b"another's");
}
