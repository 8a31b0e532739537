//! Cancels, and the end of the agent.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use super::editor::{Editor, prompt, reopening};
use crate::retry::logged;
use crate::support::{Project, assert_has, wait_until};

#[test]
fn a_cancel_at_any_moment_ends_only_that_prompt() {
    let project = Project::new();
    let outside = project.write(project.root.join("outside.txt"), "private");
    let server = ModelServer::with(move |request| {
        match request.contents("user").last().unwrap().lines().last().unwrap() {
            "read" => Reply::call("read_file", json!({"path": outside})),
            "last" => Reply::text("still here"),
            _ => Reply::text_then_hang("Begun"),
        }
    });
    let mut editor = Editor::start(&mut project.harness(&server));
    let session = editor.open(&project.workspace);
    let at_once = editor.begin_prompt(&session, "wait");
    let queued = editor.begin_prompt(&session, "wait");
    editor.cancel(&session);
    assert_eq!([at_once, queued].map(|id| editor.stop_reason(id)), ["cancelled"; 2]);

    for by_request in [false, true] {
        let cancel = |editor: &mut Editor, id| {
            match by_request {
                true => {
                    editor.send(json!({"method": "$/cancel_request", "params": {"requestId": id}}))
                }
                false => editor.cancel(&session),
            }
            assert_eq!(editor.stop_reason(id), "cancelled");
        };
        editor.updates(&session);
        let streaming = editor.begin_prompt(&session, "wait");
        editor.update_with("Begun");
        cancel(&mut editor, streaming);

        let asking = editor.begin_prompt(&session, "read");
        let request = editor.asked("session/request_permission");
        cancel(&mut editor, asking);
        assert_eq!(editor.updates(&session).calls()[0]["status"], "failed");
        assert_eq!(editor.asked("$/cancel_request")["params"]["requestId"], request["id"]);
        editor.reply(&request, json!({"outcome": {"outcome": "selected", "optionId": "always"}}));
    }
    editor.cancel(&session);
    assert_eq!(editor.say(&session, "last").said(), "still here");
    assert!(!json!(server.requests().pop().unwrap().messages()).to_string().contains("private"));
    editor.leave();
}

/// An agent whose turn is in a command, with that command's process and the folder's.
fn busy(project: &Project) -> (Editor, String, u64, [Pid; 2]) {
    let command = "echo $$ >pid.new; mv pid.new pid; exec sleep 600";
    let server = ModelServer::start([Reply::call("bash", json!({"command": command}))]);
    let flags = ["--sandbox", "off", "--approval", "allow"];
    let mut editor = Editor::start(project.harness(&server).args(flags));
    let session = editor.open(&project.workspace);
    let turn = editor.begin_prompt(&session, "go");
    wait_until("the command runs", || project.path("pid").exists());
    let router = editor.agent.child().id();
    let threads = fs::read_dir(format!("/proc/{router}/task")).unwrap();
    let children =
        threads.filter_map(|it| fs::read_to_string(it.unwrap().path().join("children")).ok());
    let pids = [fs::read_to_string(project.path("pid")).unwrap(), children.collect()];
    (editor, session, turn, pids.map(|it| Pid::from_raw(it.trim().parse().unwrap()).unwrap()))
}

#[test]
#[cfg(target_os = "linux")]
fn the_end_of_input_or_a_signal_ends_the_turn_and_every_process() {
    for signal in [None, Some(Signal::TERM)] {
        let project = Project::new();
        let (mut editor, _, turn, pids) = busy(&project);
        match signal {
            Some(signal) => editor.agent.signal(signal),
            None => editor.hang_up(),
        }
        assert_eq!(editor.stop_reason(turn), "cancelled");
        editor.agent.wait().expect(if signal.is_some() { 130 } else { 0 });
        assert!(pids.iter().all(|pid| test_kill_process(*pid).is_err()));
        assert_eq!(logged(&project, "turn/end")[0]["status"], "cancelled");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_whose_process_has_died_says_so_and_loads_again() {
    let project = Project::new();
    let (mut editor, session, turn, [_, folder]) = busy(&project);
    kill_process(folder, Signal::KILL).unwrap();
    assert_has(&editor.response(turn)["error"].to_string(), &["has stopped", "SIGKILL"]);
    let error = editor.refused("session/prompt", prompt(&session, "hello?"), -32603);
    assert_has(&error, &["open the session again"]);
    editor.updates(&session);
    editor.call("session/load", reopening(&session, &project.workspace));
    assert_eq!(editor.updates(&session).calls()[0]["status"], "failed");
    editor.leave();
}
