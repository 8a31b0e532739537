//! The tools that make speech, images and videos.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{served, vendor};
use crate::support::{CommandExt, Project, assert_has, json_lines};

fn project(server: &ModelServer, capabilities: &[&str], more: &str) -> Project {
    let project = Project::new().uninspected();
    project.configure(String::from_iter(
        capabilities.iter().map(|it| served(it, &server.base_url(), more)),
    ));
    project
}

#[test]
fn only_a_configured_capability_offers_its_tool() {
    let server = vendor::start();
    for (capabilities, offered) in
        [(&[][..], &[][..]), (&["image", "embedding"], &["generate_image"])]
    {
        let model = ModelServer::start([Reply::text("done")]);
        project(&server, capabilities, "").run(&model, &["go"]).expect(0);
        let mut names = model.requests()[0].tool_names();
        names.retain(|name| name.starts_with("generate"));
        assert_eq!(names, offered);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn each_tool_saves_a_file_and_pays_for_none_that_it_could_not_save() {
    let server = vendor::start();
    let project = project(&server, &["speech", "image"], "");
    let [spoken, drawn, taken, long, misnamed, hidden] = project.call_tools([
        ("generate_speech", json!({ "text": "Hello", "path": "out/hi.wav", "voice": "cedar" })),
        ("generate_image", json!({ "prompt": "A plum", "size": "1024x1024" })),
        ("generate_speech", json!({ "text": "Again", "path": "out/hi.wav" })),
        ("generate_speech", json!({ "text": "字".repeat(4097) })),
        ("generate_image", json!({ "prompt": "A plum", "path": "main.rs" })),
        ("generate_video", json!({ "prompt": "A plum" })),
    ]);
    assert_has(&spoken, &["`out/hi.wav`"]);
    assert_eq!(project.read("out/hi.wav"), vendor::MP3.as_bytes());
    assert_eq!(project.read(drawn.split('`').nth(1).unwrap()), vendor::png());
    for (result, said) in
        [(taken, "exists"), (long, "4096"), (misnamed, ".png"), (hidden, "not offered")]
    {
        assert_has(&result, &[said]);
    }
    let [speech, _] = server.requests().try_into().ok().unwrap();
    assert_eq!([&speech.body["voice"], &speech.body["response_format"]], ["cedar", "wav"]);
}

#[test]
fn a_failed_order_is_not_placed_again_and_leaves_no_file() {
    let server = vendor::with(|_| Some(Reply::error(500, "it may have been made")));
    let project = project(&server, &["image"], "");
    let [failed] =
        project.call_tools([("generate_image", json!({ "prompt": "A plum", "path": "a.png" }))]);
    assert_has(&failed, &["it may have been made"]);
    assert!(server.requests().len() == 1 && !project.path("a.png").exists());
}

#[test]
fn a_video_job_is_polled_with_progress_in_either_form() {
    for (more, percent) in [("", 40), ("provider = 'zhipu'", 0)] {
        let server = vendor::start();
        let project = project(&server, &["video"], more);
        let call = || {
            Reply::call(
                "generate_video",
                json!({ "prompt": "A plum", "path": "a.mp4", "seconds": 4 }),
            )
        };
        let model = ModelServer::start([call(), Reply::text("no"), call(), Reply::text("done")]);
        project.run(&model, &["go"]).expect(0);
        assert!(server.requests().is_empty(), "it must ask first");
        let events = json_lines(
            &project.run(&model, &["--approval", "allow", "--json", "go"]).expect(0).stdout,
        );
        let told = events.iter().find(|event| event["type"] == "notice").unwrap();
        assert_eq!(told["data"]["percent"], percent);
        assert_eq!(project.read("a.mp4"), vendor::MP4.as_bytes());
    }
}

#[test]
fn a_cancelled_video_job_is_withdrawn_and_a_failed_one_says_why() {
    let state = |state: &'static str| {
        vendor::with(move |request| (request.method == "GET").then(|| Reply::status(200, state)))
    };
    let call = ("generate_video", json!({ "prompt": "A plum", "path": "a.mp4" }));
    let server = state(r#"{"status": "queued"}"#);
    let (waiting, model) =
        (project(&server, &["video"], ""), ModelServer::start([Reply::calls([call.clone()])]));
    let mut run = waiting.harness(&model).args(["--approval", "allow", "go"]).start();
    server.wait_for(2);
    run.signal(Signal::INT);
    run.wait().expect(130);
    assert_eq!(server.requests().last().unwrap().method, "DELETE");
    assert!(!waiting.path("a.mp4").exists());

    let server = state(r#"{"status": "failed", "error": {"message": "too ripe"}}"#);
    assert_has(
        &project(&server, &["video"], "").call_tools([call.clone()])[0],
        &["job/1", "too ripe"],
    );
    let server = vendor::with(|request| {
        request.path.ends_with("content").then(|| Reply::status(200, "<title>Sign in</title>"))
    });
    assert_has(&project(&server, &["video"], "").call_tools([call])[0], &["job/1", "Sign in"]);
}
