//! Sessions in several folders at once.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::editor::Editor;
use crate::support::{Project, assert_has};

#[test]
fn each_session_has_its_own_folders_boundary_instructions_and_rules() {
    let project = Project::new();
    let [ours, theirs, broken] = ["workspace", "theirs", "broken"].map(|it| project.root.join(it));
    let shared = project.write(project.root.join("shared.txt"), "shared text");
    let rules = [
        format!("allow = ['read_file({})']", shared.display()),
        "deny = ['read_file(own.txt)']".into(),
    ];
    for (folder, rule) in [&ours, &theirs].into_iter().zip(rules) {
        let config = format!("plugins.policy-approval.config.{rule}");
        project.write(folder.join(".harness/config.toml"), config);
        project.write(folder.join("own.txt"), "own text");
        project.write(folder.join("AGENTS.md"), format!("Guide of {}.", folder.display()));
    }
    project.write(broken.join(".harness/config.toml"), "plugins.agent-loop.config.max_steps = 'x'");
    for folder in ["workspace", "theirs", "broken"] {
        project.run_alone(&["trust", "-C", &format!("../{folder}")]).expect(0);
    }
    project.write("team.toml", "plugins.prompt.config.text = 'Of the team.'");
    project.write(theirs.join("team.toml"), "plugins.prompt.config.text = 'Of the repository.'");
    let server = ModelServer::with(move |request| match request.results().is_empty() {
        true => Reply::calls(
            [json!("own.txt"), json!(shared)].map(|it| ("read_file", json!({"path": it}))),
        ),
        false => Reply::text("done"),
    });
    let mut editor = Editor::start(project.harness(&server).args(["-c", "team.toml"]));

    let (first, second) = (editor.open(&theirs), editor.open(&ours));
    let waiting = editor.begin_prompt(&first, "go");
    let request = editor.asked("session/request_permission");
    assert_eq!(request["params"]["sessionId"], first);
    let calls = editor.say(&second, "go").calls();
    assert!(calls.iter().all(|call| call["status"] == "completed"), "{calls:?}");
    let beside = editor.open(&theirs);
    let also_waiting = editor.begin_prompt(&beside, "go");
    assert_eq!(editor.choose("reject")["sessionId"], beside);
    assert_eq!(editor.stop_reason(also_waiting), "end_turn");
    editor.reply(&request, json!({"outcome": {"outcome": "selected", "optionId": "once"}}));
    assert_eq!(editor.stop_reason(waiting), "end_turn");

    let last = server.requests().pop().unwrap();
    let [own, shared] = last.results().try_into().unwrap();
    assert!(!own.contains("own text") && shared.contains("shared text"), "{own}\n{shared}");
    let all = json!(last.messages()).to_string();
    assert_has(&all, &["Of the team.", &format!("Guide of {}.", theirs.display())]);
    assert!(!all.contains(ours.to_str().unwrap()), "{all}");

    let error = editor.refused("session/new", json!({"cwd": broken, "mcpServers": []}), -32603);
    assert_has(&error, &["`max_steps`", "broken/.harness/config.toml"]);
    project.write(broken.join(".harness/config.toml"), "# changed");
    editor.open(&broken);
    assert_has(&editor.update_with("ignoring the config").to_string(), &["harness trust"]);
    editor.leave();
}

#[test]
fn the_editors_folder_wins_over_the_flag_which_takes_no_relative_file_along() {
    let project = Project::new();
    let server = ModelServer::start([Reply::text("done")]);
    let mut editor = Editor::start(project.harness(&server).args(["-C", "../home"]));
    let session = editor.open(&project.workspace);
    editor.say(&session, "go");
    let named = format!("The workspace is {}.", project.workspace.display());
    assert_has(&server.requests()[0].system(), &[&named]);
    editor.leave();
    project.write("team.toml", "");
    project.run_alone(&["acp", "-C..", "--config=team.toml"]).expect(2).says(&["absolute path"]);
}
