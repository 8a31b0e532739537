//! A job from its start to its end.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::{
    STUBBORN, UNCONFINED, UNTIL_GO, background, bash, call, end_of, lines, model, results, said,
    survivors, told, until,
};
use crate::conversation::Talk;
use crate::support::{CommandExt, Project, assert_has, wait_until};

const LISTED: &str = "until [ $(cat pids 2>/dev/null | wc -l) = 2 ]; do sleep 0.02; done";
const ALIVE: &str = "for pid in $(cat pids); do kill -0 $pid 2>/dev/null && echo $pid; done; :";

#[test]
fn each_read_gives_what_is_new_and_an_end_that_was_read_brings_no_letter() {
    let project = Project::new().uninspected();
    let command = format!(
        "{UNTIL_GO}; printf '\\033[31mone\\n'; until [ -e on ]; do sleep 0.02; done; echo two; exit 3"
    );
    let mut replies = [
        call(background(&command)),
        Reply::calls([bash(": > go"), until(1, "one")]),
        call(("job", json!({}))),
        Reply::calls([bash(": > on"), end_of(1)]),
        call(end_of(1)),
        call(end_of(2)),
    ]
    .into_iter();
    let server = ModelServer::with(move |_| replies.next().unwrap_or(Reply::text("done")));
    let ran = project.run(&server, &[&UNCONFINED[..], &["go"]].concat()).expect(0);
    let [started, _, first, list, _, last, again, other] = results(&server).try_into().unwrap();
    assert_has(&started, &["[no new output]", "The `job` tool", "[job 1: running]"]);
    assert_eq!(first, "one\n[job 1: running]");
    assert_has(&list, &["job 1, running for ", "until [ -e go ]"]);
    assert_eq!(last, "two\n[job 1: exit status 3]");
    assert_eq!(again, "[no new output]\n[job 1: exit status 3]");
    assert_has(&other, &["There is no job 2", "job 1, exit status 3"]);
    assert_eq!(said(&server), ["go"]);
    assert!(!ran.stderr.contains("was still running"), "{}", ran.stderr);
}

#[test]
fn the_agent_and_the_person_hear_of_an_end_but_not_the_output() {
    let project = Project::linked();
    let job = background(&format!("{UNTIL_GO}; echo $((6 * 7))x; exit 1"));
    let mut calls = [job, bash(": > go")].into_iter();
    let server = ModelServer::with(move |request| match request.contents("user").len() {
        1 => call(calls.next().unwrap_or(bash("sleep 0.05"))),
        _ => Reply::text("noted"),
    });
    let ran = project.run(&server, &[&UNCONFINED[..], &["go"]].concat()).expect(0);
    ran.says(&["job 1 has ended, exit status 1"]);
    let letter = &said(&server)[1];
    assert_has(letter, &["[Job 1 (`until", "has ended: exit status 1.]"]);
    assert!(!letter.contains("42x"), "{letter}");
    let logged = project.events().into_iter().find(|it| it["data"]["letter"] == "news").unwrap();
    assert_eq!(logged["message"]["source"], "tool-bash");
}

#[test]
fn stopping_ends_every_process_and_needs_no_approval() {
    let project = Project::linked();
    project.configure("[plugins.tool-bash.config]\nmax_jobs = 1");
    let stop = ("job", json!({"id": 1, "stop": true}));
    let timed = ("bash", json!({"command": "sleep 600", "background": true, "timeout_s": 0.1}));
    let listed = bash(LISTED);
    let calls =
        [background(STUBBORN), listed, background("true"), stop, bash(ALIVE), timed, end_of(2)];
    let [_, _, excess, stopped, alive, _, timed] = told(&project, &UNCONFINED, calls);
    assert_has(&excess, &["Nothing ran", "Stop one first", "job 1, running"]);
    assert!(stopped.ends_with("[job 1: stopped]"), "{stopped}");
    assert_eq!(alive, "[no output]\n[exit status 0]");
    assert!(timed.ends_with("[job 2: timed out]"), "{timed}");
    assert_has(&project.run_alone(&["tools", "explain", "job"]).stdout, &["executable"]);
}

#[test]
fn a_run_ends_its_jobs_and_says_so_and_the_next_run_knows_that_they_are_gone() {
    let project = Project::new();
    let listed = bash(LISTED);
    let server = model([background(STUBBORN), listed]);
    let ran = project.run(&server, &[&UNCONFINED[..], &["go"]].concat()).expect(0);
    assert_eq!(
        ran.stderr.matches("job 1 was still running, and was stopped").count(),
        1,
        "{ran:?}"
    );
    assert_eq!(survivors(&project), 0);

    let server = model([end_of(1), background("true"), end_of(2)]);
    project.run(&server, &[&UNCONFINED[..], &["--continue", "again"]].concat()).expect(0);
    let [_, _, old, _, new] = results(&server).try_into().unwrap();
    assert_has(&old, &["Job 1 is not running", "Jobs end when the harness exits"]);
    assert!(new.ends_with("[job 2: exit status 0]"), "{new}");
}

#[test]
fn a_job_outlives_a_cancelled_turn_and_the_person_can_stop_it() {
    let project = Project::linked();
    let server = model([background(STUBBORN), end_of(1)]);
    let input = format!("serve\n!!{LISTED}\n/jobs\n/jobs 1\n/jobs stop 1\n!!{ALIVE}\nand now?\n");
    let flags = [&UNCONFINED[..], &["--timeout", "3"]].concat();
    let ran = lines(&project, &server, &flags, &input).expect(3);
    assert_has(&ran.stdout, &["job 1, running for", "job 1, stopped by the user"]);
    assert!(ran.stdout.ends_with("[no output]\n[exit status 0]\ndone\n"), "{ran:?}");
    assert_has(&said(&server).concat(), &["has ended: stopped by the user.]"]);
}

#[test]
fn a_new_session_sees_no_job_of_the_last_which_end_with_it() {
    let project = Project::linked();
    let listed = bash(LISTED);
    let replies = [call(background(STUBBORN)), call(listed), Reply::text("up"), call(end_of(1))];
    let server = ModelServer::start(replies.into_iter().chain([Reply::text("done")]));
    let ran = lines(&project, &server, &UNCONFINED, "serve\n/new\n/jobs\nlook\n").expect(0);
    assert_has(&ran.stderr, &["end with it:\njob 1, stopped"]);
    assert_has(&ran.stdout, &["There are no jobs."]);
    assert_has(&results(&server)[0], &["There is no job 1 in this session"]);
    assert_eq!(survivors(&project), 0);
}

#[test]
fn a_flood_is_cut_and_secrets_are_masked() {
    let project = Project::linked();
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    project.write("token", &token);
    let flood = background(&format!("{UNTIL_GO}; seq 2000000; cat token"));
    let [_, _, read] = told(&project, &UNCONFINED, [flood, bash(": > go"), end_of(1)]);
    assert_has(&read, &["1\n2\n", "middle left out", "2000000\n[masked-secret:", "tee FILE"]);
    assert!(read.len() < 17_000 && !read.contains(&token));
}

#[test]
fn the_minimal_profile_reads_and_stops_a_job_through_bash() {
    let project = Project::linked();
    let to_job =
        |id: u32, keys: &str| ("bash", json!({"job": id, "command": keys, "timeout_s": 60}));
    let server = model([
        background("sleep 600"),
        to_job(1, "y\n"),
        to_job(1, "\x03"),
        background(&format!("{UNTIL_GO}; echo late")),
        bash(": > go"),
        to_job(2, ""),
    ]);
    project.run(&server, &[&UNCONFINED[..], &["--profile", "minimal", "go"]].concat()).expect(0);
    assert_eq!(server.requests()[0].tool_names().len(), 4);
    let [started, typed, stopped, _, _, read] = results(&server).try_into().unwrap();
    assert_has(&started, &["call bash with `job` 1 and an empty `command`"]);
    assert_has(&typed, &["Nothing was typed: job 1 has no terminal"]);
    assert!(stopped.ends_with("[job 1: stopped]"), "{stopped}");
    assert_eq!(read, "late\n[job 2: exit status 0]");
}

#[cfg(target_os = "linux")]
#[test]
fn between_turns_only_a_rule_lets_a_job_reach_a_host() {
    let project = Project::linked();
    if !super::is_sandboxed(&project) {
        return;
    }
    let [ruled, unruled] = [0; 2].map(|_| crate::sandbox::network::serve(|_| b"served\n".into()));
    project.configure(format!(
        "[plugins.policy-approval.config]\nallow = ['network(127.0.0.1:{ruled})']"
    ));
    let get = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
        printf 'GET http://127.0.0.1:%s/ HTTP/1.0\\r\\n\\r\\n' $1 >&3; tail -n 1 <&3";
    project.write("get", get);
    let job = format!("{UNTIL_GO}; bash get {ruled}; bash get {unruled}; : > tried");
    let replies = [call(background(&job)), Reply::text("up"), call(end_of(1)), Reply::text("done")];
    let server = ModelServer::start(replies);
    let mut talk = Talk::start(project.harness(&server));
    talk.say("start");
    project.write("go", "");
    wait_until("the job has tried both", || project.path("tried").exists());
    talk.say("read");
    talk.finish();
    let refusal = format!("127.0.0.1:{unruled} was refused: no rule allows it");
    assert_has(&results(&server)[1], &["served\n", &refusal]);
    assert!(project.events().iter().all(|it| it["type"] != "approval/requested"));
}

#[test]
fn an_end_that_is_read_before_its_letter_is_delivered_is_told_once() {
    let project = Project::linked();
    let (go, errors) = (project.path("go"), project.path("errors"));
    let file = std::fs::File::create(&errors).unwrap();
    let server = ModelServer::with(move |request| match request.results().len() {
        0 => call(background(UNTIL_GO)),
        1 => {
            std::fs::write(&go, "").unwrap();
            let notices = || std::fs::read_to_string(&errors).unwrap();
            wait_until("the end has been announced", || notices().contains("job 1 has ended"));
            call(end_of(1))
        }
        _ => Reply::text("done"),
    });
    project.harness(&server).args(UNCONFINED).arg("go").stderr(file).ran().expect(0);
    assert_eq!(said(&server), ["go"]);
}

#[test]
fn a_session_with_jobs_and_own_commands_replays() {
    let project = Project::linked();
    let mut calls = [background(UNTIL_GO), bash(": > go")].into_iter();
    let server = ModelServer::with(move |request| match request.contents("user").len() {
        2 => call(calls.next().unwrap_or(bash("sleep 0.05"))),
        _ => Reply::text("noted"),
    });
    lines(&project, &server, &UNCONFINED, "!echo one\nstart\n!echo two\nmore\n").expect(0);
    let log = project.logs()[0].display().to_string();
    let replay = [&UNCONFINED[..], &["sessions", "replay", &log]].concat();
    project.run(&server, &replay).expect(0);
    assert_eq!(said(&server).len(), 5);
}
