//! What `add` and `remove` do to the user's files.

use std::fs;

use harness_testkit::ModelServer;

use super::{CODING, edit, fixture, plugins, process_plugin, running_mark, state, text};
use crate::support::{Project, assert_has, checkout};

#[test]
fn a_profile_keeps_its_comments_encoding_and_line_ends() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    let own = "\u{feff}# Mine, für mich\r\nextends = 'coding'  # stock\r\n\r\n\
               [plugins.tool-web]\r\nenabled = false\r\n# optional = true\r\n";
    for bytes in [own.into(), Vec::from_iter(own.encode_utf16().flat_map(u16::to_le_bytes))] {
        // As a folder of dotfiles has it.
        let file = project.write("dotfiles/coding.toml", &bytes);
        fs::create_dir_all(project.home.join("profiles")).unwrap();
        let _ = std::os::unix::fs::symlink(&file, project.path(CODING));
        plugins(&project, &["add", "probe"]).expect(0);
        assert!(fs::read(&file).unwrap().starts_with(&bytes));
        assert_eq!(running_mark(&project), "one");
        plugins(&project, &["remove", "fixture-probe"]).expect(0);
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
}

#[test]
fn update_and_remove_reach_every_profile() {
    let project = Project::linked();
    let team = "extends = 'coding'\n";
    project.write("team.toml", team);
    process_plugin(&project, "probe", "one");
    for profile in ["team.toml", "chat"] {
        plugins(&project, &["add", "probe", "--profile", profile]).expect(0);
    }
    assert_eq!(state(&project, "fixture-probe"), None);
    process_plugin(&project, "probe", "two");
    plugins(&project, &["update"]).expect(0);
    for profile in ["team.toml", "chat"] {
        fs::remove_file(project.home.join("started")).unwrap();
        project.run_alone(&["--profile", profile, "tools", "list"]).expect(0);
        assert_eq!(text(&project, "../home/started"), "two\n");
    }
    plugins(&project, &["remove", "fixture-probe"]).expect(0);
    assert_eq!(text(&project, "team.toml"), team);
    assert!(!project.home.join("profiles/chat.toml").exists());
}

#[test]
fn a_provider_replaces_its_rival_until_it_is_removed() {
    let project = Project::new();
    let own = "extends = 'coding'\n\n[plugins.agent-loop]\nconfig.max_steps = 7 # mine\n";
    project.write(CODING, own);
    let added = plugins(&project, &["add", &fixture("loop")]).expect(0);
    assert_has(&added.stdout, &["Services: agent", "replaces the row `agent-loop`"]);
    assert_eq!(project.run(&ModelServer::start([]), &["quiet"]).expect(0).stdout, "QUIET\n");
    plugins(&project, &["remove", "fixture-loop"]).expect(0);
    assert_eq!(text(&project, CODING), own);

    project.write(CODING, own.to_owned() + "required = true\n");
    plugins(&project, &["add", &fixture("loop")]).expect(1).says(&["nothing changed", "required"]);
}

#[test]
fn providers_that_replaced_each_other_are_removed_in_any_order() {
    let project = Project::linked();
    plugins(&project, &["add", &fixture("loop")]).expect(0);
    plugins(&project, &["new", "other-loop"]).expect(0);
    let source = fs::read_to_string(checkout().join("kernel/testkit/fixtures/loop/src/lib.rs"));
    project.write("other-loop/src/lib.rs", source.unwrap().replace("fixture-loop", "other-loop"));
    assert_has(&plugins(&project, &["add", "other-loop"]).expect(0).stdout, &["`fixture-loop`"]);
    plugins(&project, &["remove", "fixture-loop"]).expect(0);
    assert_eq!(state(&project, "other-loop").unwrap(), "active");
    plugins(&project, &["remove", "other-loop"]).expect(0);
    assert!(!project.path(CODING).exists());
}

#[test]
fn a_broken_plugin_is_removed_and_its_settings_are_kept() {
    let project = Project::new();
    plugins(&project, &["add", &fixture("probe")]).expect(0);
    project.configure("[plugins.fixture-probe.config]\nlisten = 'calls'\n");
    let name = std::path::PathBuf::from(fixture("probe"));
    project.write(project.home.join("plugins").join(name.file_name().unwrap()), "damaged");
    project.run_alone(&["tools", "list"]).expect(2);

    let removed = plugins(&project, &["remove", "fixture-probe"]).expect(0);
    assert_has(&removed.stdout, &["settings for it are kept", "config.toml"]);
    project.run_alone(&["tools", "list"]).expect(0);
    plugins(&project, &["add", &fixture("probe")]).expect(0);
    assert_eq!(state(&project, "fixture-probe").unwrap(), "active");
}

#[test]
fn the_users_own_row_is_not_taken_over() {
    let project = Project::linked();
    let own = format!("extends = 'coding'\n[plugins.fixture-probe]\nuse = {:?}", fixture("probe"));
    project.write(CODING, &own);
    process_plugin(&project, "probe", "one");
    plugins(&project, &["add", "probe"]).expect(1).says(&["already has a row"]);
    assert_eq!(text(&project, CODING), own);
}

#[test]
fn a_save_of_one_profile_during_the_trial_of_another_is_kept() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    plugins(&project, &["add", "probe"]).expect(0);
    let team = project.write("team.toml", "extends = 'chat'\n");
    plugins(&project, &["add", "probe", "--profile", "team.toml"]).expect(0);
    project.write(&team, text(&project, "team.toml").replace("run.sh\"]", "run.sh\", 'team']"));
    let save = format!("[ $# = 0 ] || echo '# saved' >> {:?}\necho two", project.path(CODING));
    edit(&project, "probe/run.sh", "echo one", &save);
    plugins(&project, &["update"]).expect(0);
    assert_has(&text(&project, CODING), &["# saved"]);
    assert_eq!(running_mark(&project), "two");
}

#[test]
fn config_can_be_written_before_its_plugin_is_added() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    project.configure("[plugins.fixture-probe.config]\nlisten = 'failing-start'\n");
    plugins(&project, &["add", "probe"]).expect(1).says(&["nothing changed", "not today"]);
    project.configure("[plugins.fixture-probe.config]\nlisten = 'calls'\n");
    assert_has(&plugins(&project, &["add", &fixture("probe")]).expect(0).stdout, &["Enabled"]);
    assert_eq!(state(&project, "fixture-probe").unwrap(), "active");
}
