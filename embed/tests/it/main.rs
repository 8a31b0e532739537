//! A program that embeds the harness, against the scripted model.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod starting;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use harness_embed::Builder;
use harness_embed::prelude::*;
use harness_testkit::{ModelServer, Reply, Request};
use tempfile::TempDir;
use tokio::sync::Barrier;

/// Set in a [`rerun`].
const RERUN: &str = "IS_RERUN";

/// Takes nothing.
#[derive(Deserialize, JsonSchema)]
struct Nothing {}

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        fs::create_dir(scratch.path("home")).unwrap();
        fs::create_dir(scratch.path("work")).unwrap();
        scratch
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    fn builder(&self, profile: &str, server: &ModelServer) -> Builder {
        Harness::builder(profile)
            .home(self.path("home"))
            .workspace(self.path("work"))
            .set("llm.provider", "openai")
            .set("llm.model", "007")
            .set("llm.api_key", "test-key")
            .set("llm.base_url", server.base_url())
    }
}

/// Makes a command that runs one test again, alone, with `scratch`'s home as the user's own.
fn rerun(test: &str, scratch: &Scratch) -> Command {
    let mut program = Command::new(std::env::current_exe().unwrap());
    program.args(["--exact", test, "--nocapture"]).env_clear().env(RERUN, "1");
    program.current_dir(scratch.path("work")).env("HARNESS_HOME", scratch.path("home"));
    program
}

/// Calls the tool that the user names, and answers with the result.
fn obedient() -> ModelServer {
    ModelServer::with(|request: &Request| {
        let last = request.messages().last().unwrap();
        match last["content"].as_str().unwrap() {
            name if last["role"] == "user" => Reply::call(name, json!({})),
            result => Reply::text(result),
        }
    })
}

#[tokio::test]
async fn a_turn_streams_typed_events_from_a_workspace_of_its_own() {
    let (scratch, here) = (Scratch::new(), std::env::current_dir().unwrap());
    fs::write(scratch.path("work/a.txt"), "inside").unwrap();
    let server = ModelServer::start([
        Reply::calls([
            ("read_file", json!({"path": "a.txt"})),
            ("bash", json!({"command": "pwd"})),
        ]),
        Reply::text_then_hang("a false start").then_break(),
        Reply::text("it says inside"),
    ]);
    let builder = scratch.builder("coding", &server).set("policy-approval.allow", ["bash(pwd)"]);
    let harness = tokio::spawn(builder.start()).await.unwrap().unwrap();
    let mut session = harness.session().await.unwrap();
    let mut turn = session.stream("look").await.unwrap();
    let (mut text, mut results, mut others) = (String::new(), Vec::new(), Vec::new());
    while let Some(event) = turn.next().await {
        match event {
            Event::Text(more) => text += &more,
            Event::Restart => text.clear(),
            Event::ToolResult { text, .. } => results.push(text),
            Event::Other(event) => others.push(event.kind.clone()),
            _ => {}
        }
    }
    assert_eq!(text, "it says inside");
    assert_eq!(others[others.len() - 2..], ["turn/end", "checkpoint/after"]);
    assert!(results[0].contains("inside"), "{results:?}");
    assert!(results[1].contains(scratch.path("work").to_str().unwrap()), "{results:?}");
    assert_eq!(turn.outcome().await.unwrap().answer, text);
    assert_eq!(std::env::current_dir().unwrap(), here);

    harness.shutdown().await;
    assert!(session.run("more").await.unwrap_err().is(code::UNAVAILABLE));
}

#[tokio::test]
async fn a_tool_with_state_runs_only_as_the_handler_decides() {
    let (scratch, server) = (Scratch::new(), obedient());
    let (count, asked) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let bump = || {
        Tool::new("bump", async |call: Call<AtomicU32>, _: Nothing| {
            Ok(format!("now {}", call.config().fetch_add(1, SeqCst) + 1))
        })
    };
    let unattended = scratch.builder("chat", &server).add(count.clone(), bump());
    let unattended = unattended.start().await.unwrap();
    let outcome = unattended.ephemeral_session().await.unwrap().run("bump").await.unwrap();
    assert_eq!(outcome.denied.len(), 1);
    assert!(!scratch.path("home/sessions").exists());
    unattended.shutdown().await;

    let turns = asked.clone();
    let decide = move |_| {
        let turn = turns.fetch_add(1, SeqCst);
        async move {
            match turn {
                0 => Ruling::deny("not on Sundays"),
                1 => panic!("on purpose"),
                2 => true.into(),
                _ => Choice::Session.into(),
            }
        }
    };
    let builder = scratch.builder("chat", &server).add(count, bump()).on_approval(decide);
    let harness = builder.start().await.unwrap();
    let mut session = harness.session().await.unwrap();
    for expected in ["not on Sundays", "handler failed", "now 1", "now 2", "now 3"] {
        let answer = session.run("bump").await.unwrap().answer;
        assert!(answer.contains(expected), "{answer}");
    }
    assert_eq!(asked.load(SeqCst), 4);
    harness.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_run_at_once_and_can_be_resumed() {
    let (scratch, server, meeting) = (Scratch::new(), obedient(), Arc::new(Barrier::new(3)));
    let meet = Tool::new("meet", move |call: Call, _: Nothing| {
        let meeting = meeting.clone();
        async move {
            meeting.wait().await;
            Ok(call.scope().labels["session"].clone())
        }
    });
    let builder = scratch.builder("chat", &server).tool(meet).on_approval(async |_| true);
    let harness = builder.start().await.unwrap();
    let runs = (0..3).map(|_| {
        let harness = harness.clone();
        tokio::spawn(async move {
            let mut session = harness.session().await.unwrap();
            let id = session.run("meet").await.unwrap().answer;
            assert_eq!(id, session.id());
            assert!(harness.resume(&id).await.is_err_and(|error| error.is(code::CONFLICT)));
            session.close().await.unwrap();
            id
        })
    });
    let ids = futures::future::try_join_all(runs).await.unwrap();
    harness.resume(&ids[0]).await.unwrap().run("current_time").await.unwrap();
    assert_eq!(server.requests().last().unwrap().contents("user"), ["meet", "current_time"]);
    harness.shutdown().await;
}

#[tokio::test]
async fn a_cancelled_or_dropped_turn_leaves_the_session_usable() {
    let scratch = Scratch::new();
    let hang = || Reply::text_then_hang("well");
    let server = ModelServer::start([hang(), hang(), Reply::text("fine"), hang()]);
    let harness = scratch.builder("chat", &server).start().await.unwrap();
    let mut session = harness.session().await.unwrap();
    let speaks = async |turn: &mut harness_embed::Turn<'_>| {
        while !matches!(turn.next().await.unwrap(), Event::Text(_)) {}
    };

    let mut turn = session.stream("one").await.unwrap();
    speaks(&mut turn).await;
    turn.canceller().cancel();
    assert_eq!(turn.outcome().await.unwrap().status, TurnStatus::Cancelled);
    speaks(&mut session.stream("two").await.unwrap()).await;
    assert_eq!(session.run("three").await.unwrap().answer, "fine");

    let mut turn = session.stream("four").await.unwrap();
    speaks(&mut turn).await;
    let (outcome, ()) = tokio::join!(turn.outcome(), harness.shutdown());
    assert_eq!(outcome.unwrap().status, TurnStatus::Cancelled);
}

#[tokio::test]
async fn the_users_config_applies_only_if_the_program_says_so() {
    let (scratch, server) = (Scratch::new(), obedient());
    fs::write(scratch.path("home/config.toml"), "plugins.no-such.config.key = 1").unwrap();
    fs::create_dir(scratch.path("home/plugins")).unwrap();
    fs::write(scratch.path("home/plugins/libharness_tools.so"), "junk").unwrap();
    let refused = async |builder: Builder| builder.start().await.err().unwrap().to_string();
    assert!(refused(scratch.builder("chat", &server).user_config()).await.contains("`no-such`"));
    let unfit = refused(scratch.builder("chat", &server).set("agent-loop.max_steps", "9")).await;
    assert!(unfit.contains("the program's setting of `agent-loop.max_steps`"), "{unfit}");
    let lost = refused(scratch.builder("chat", &server).workspace(scratch.path("none"))).await;
    assert!(lost.contains("cannot work in"), "{lost}");

    let profile = scratch.path("own.toml");
    fs::write(&profile, "bundles = ['base']").unwrap();
    let harness = scratch.builder(profile.to_str().unwrap(), &server).start().await.unwrap();
    let mut session = harness.session().await.unwrap();
    session.run("current_time").await.unwrap();
    assert!(server.requests()[0].tool_names().is_empty());

    fs::write(&profile, "bundles = ['base']\n[plugins.tool-basics]").unwrap();
    assert_eq!(harness.reload().await.unwrap()[0].row, "tool-basics");
    session.run("current_time").await.unwrap();
    assert!(server.requests()[2].tool_names().contains(&"current_time".into()));
    harness.shutdown().await;
}

#[tokio::test]
async fn the_users_instructions_go_with_their_config() {
    let (scratch, server) = (Scratch::new(), obedient());
    fs::write(scratch.path("home/AGENTS.md"), "USER RULE").unwrap();
    let plain = || scratch.builder("chat", &server);
    for (builder, is_told) in [(plain(), false), (plain().user_config(), true)] {
        let harness = builder.start().await.unwrap();
        harness.session().await.unwrap().run("current_time").await.unwrap();
        let told = server.requests().last().unwrap().contents("user").concat();
        assert_eq!(told.contains("USER RULE"), is_told);
        harness.shutdown().await;
    }
}

#[tokio::test]
async fn nothing_is_reloaded_under_a_running_turn() {
    let (scratch, server, meeting) = (Scratch::new(), obedient(), Arc::new(Barrier::new(2)));
    let wait = Tool::new("wait", async |call: Call<Barrier>, _: Nothing| {
        call.config().wait().await;
        Ok("waited".to_owned())
    });
    let file = scratch.path("more.toml");
    fs::write(&file, "").unwrap();
    let builder = scratch.builder("chat", &server).config_file(&file).on_approval(async |_| true);
    let harness = builder.add(meeting.clone(), wait).start().await.unwrap();
    let mut session = harness.session().await.unwrap();
    let turn = session.stream("wait").await.unwrap();
    fs::write(&file, "plugins.tool-basics.enabled = false").unwrap();
    let refusal = harness.reload().await.err().unwrap();
    assert!(refusal.is(code::CONFLICT) && refusal.retryable, "{refusal}");
    meeting.wait().await;
    assert_eq!(turn.outcome().await.unwrap().answer, "waited");

    let (first, second) = tokio::join!(harness.reload(), harness.reload());
    assert_eq!(first.unwrap().len() + second.unwrap().len(), 1);
    session.run("current_time").await.unwrap();
    let has_clock = |request: &Request| request.tool_names().contains(&"current_time".into());
    assert_eq!(Vec::from_iter(server.requests().iter().map(has_clock)), [true, true, false, false]);
    harness.shutdown().await;
}

#[tokio::test]
async fn an_installs_plugins_come_before_the_linked_ones() {
    let (scratch, server) = (Scratch::new(), obedient());
    let file = format!("libharness_tool_basics{}", std::env::consts::DLL_SUFFIX);
    let library = scratch.path("prefix/lib/harness/plugins").join(&file);
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    fs::copy(std::env::current_exe().unwrap().with_file_name(file), &library).unwrap();
    let builder = scratch.builder("chat", &server).install(scratch.path("prefix"));
    let harness = builder.start().await.unwrap();
    let about = harness.context().service::<harness_embed::sdk::host::Host>().about(()).await;
    assert!(about.unwrap().files.contains(&library));
    let outcome = harness.session().await.unwrap().run("system_info").await.unwrap();
    assert!(outcome.answer.to_lowercase().contains(std::env::consts::ARCH), "{}", outcome.answer);
    harness.shutdown().await;
}

mod example {
    use super::*;

    /// Compiled in, since cargo builds no example for a run of one test binary.
    mod stock {
        include!("../../examples/stock/program.rs");

        pub fn run() -> Result<()> {
            main()
        }
    }

    #[test]
    fn it_runs() {
        if std::env::var_os(RERUN).is_some() {
            return stock::run().unwrap();
        }
        let scratch = Scratch::new();
        let server = ModelServer::start([
            Reply::call("in_stock", json!({"article": "bolt"})),
            Reply::text("Twelve."),
        ]);
        let mut program = rerun("example::it_runs", &scratch);
        program.env("HARNESS_LLM_BASE_URL", server.base_url()).env("HARNESS_LLM_MODEL", "any");
        let output = program.output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("Twelve.\nCompleted"),
            "{output:?}"
        );
        assert_eq!(server.requests()[1].results(), ["bolt: 12 in stock"]);
    }

    #[test]
    fn the_manual_shows_it_as_it_is() {
        let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/embedding.md");
        let example = format!("```rust\n{}```", include_str!("../../examples/stock/program.rs"));
        assert!(fs::read_to_string(manual).unwrap().contains(&example), "copy it in again");
    }
}
