//! What changes between the turns of a conversation.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use super::losing::signal;
use super::{ALLOW, Far, OK};
use crate::conversation::Talk;
use crate::support::{Project, assert_has, wait_until};

/// Each turn runs one of the commands.
fn talk(far: &Far, flags: &[&str], commands: &[&str]) -> (ModelServer, Talk) {
    let turn = |command| [Reply::call("bash", json!({ "command": command })), Reply::text("done")];
    let server = ModelServer::start(commands.iter().flat_map(turn).collect::<Vec<_>>());
    let mut harness = far.project.harness(&server);
    harness.args(ALLOW).args(flags);
    (server, Talk::start(harness))
}

fn last_result(server: &ModelServer) -> String {
    server.requests().last().unwrap().results().pop().unwrap()
}

#[test]
fn the_rows_follow_a_change_to_the_link() {
    let far = Far::of(Project::linked());
    let go_to = |place: &str, root: &str| {
        let (exec, root) = (json!(far.env(&[&format!("PLACE={place}")])), far.home.join(root));
        fs::create_dir_all(&root).unwrap();
        let keys = format!("exec = {exec}\nroot = {}", json!(root));
        far.project.configure(format!("[plugins.link.config]\n{keys}"));
    };
    go_to("production", "one");
    let (server, mut talk) = talk(&far, &["--profile", "remote"], &["echo $PLACE ${PWD##*/}"; 3]);
    for (place, root) in [("production", "one"), ("staging", "one"), ("staging", "two")] {
        go_to(place, root);
        talk.say("where?");
        assert_eq!(last_result(&server), format!("{place} {root}\n{OK}"));
    }
    talk.finish();
}

#[test]
fn a_file_that_the_far_side_may_share_is_not_reloaded() {
    let far = Far::new();
    // As below a bind mount, and as through `ssh localhost`.
    for file in [far.project.path("team.toml"), far.root.join("team.toml")] {
        let file = far.project.write(file, "");
        let (_server, mut talk) = talk(&far, &["-c", file.to_str().unwrap()], &["true"; 2]);
        talk.say("first");
        fs::write(&file, "[plugins.workspace.config]\nsandbox = 'off'").unwrap();
        let words = ["nothing was reloaded", "team.toml has changed", "may share"];
        assert_has(&talk.say("second").stderr, &words);
        talk.finish();
    }
}

#[test]
fn the_agent_gets_its_folder_again_on_a_machine_that_was_made_anew() {
    let far = Far::new();
    let (server, mut talk) =
        talk(&far, &[], &["echo > \"$AGENT_DIR/x\" && echo \"$AGENT_DIR\""; 2]);
    talk.say("first");
    let first = last_result(&server);
    let folder = first.lines().next().unwrap();
    assert!(folder.starts_with(far.home.to_str().unwrap()), "{first}");
    let helper = far.connections()[0];
    signal(helper, Signal::KILL);
    wait_until("it is reaped", || test_kill_process(Pid::from_raw(helper).unwrap()).is_err());
    fs::remove_dir_all(folder).unwrap();
    talk.say("second");
    assert_eq!(last_result(&server), first);
    talk.finish();
}
