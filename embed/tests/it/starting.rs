//! What a builder takes into a harness, and what becomes of a start that is given up.

use std::time::Duration;

use harness_kernel::compose::Trust;
use harness_sdk::protocol::Folders;
// With the prelude, which must leave `Decision` to this.
use harness_seams::tools::*;

use super::*;

const SHOUTING: &str = "plugins.agent-loop.use = 'fixture-loop'";

/// Whether the linked loop answers, and not the stock one.
async fn shouts(builder: Builder) -> bool {
    let harness =
        builder.link("fixture-loop", &harness_fixture_loop::PLUGIN).start().await.unwrap();
    let outcome = harness.ephemeral_session().await.unwrap().run("psst").await.unwrap();
    harness.shutdown().await;
    outcome.answer == "PSST"
}

#[tokio::test]
async fn a_config_file_can_name_a_linked_plugin_and_a_later_file_wins() {
    let (scratch, server) = (Scratch::new(), obedient());
    let (first, second) = (scratch.path("first.toml"), scratch.path("second.toml"));
    fs::write(&first, SHOUTING).unwrap();
    fs::write(&second, "plugins.agent-loop.use = 'agent-loop'").unwrap();
    let builder = || scratch.builder("chat", &server).config_file(&first);
    assert!(shouts(builder()).await);
    assert!(!shouts(builder().config_file(second)).await);
    let unlinked = builder().start().await.err().unwrap().to_string();
    assert!(unlinked.contains("fixture-loop") && unlinked.contains("first.toml"), "{unlinked}");
    let missing = builder().config_file(scratch.path("none.toml")).start().await.err().unwrap();
    assert!(missing.to_string().contains("none.toml"), "{missing}");
}

#[tokio::test]
async fn a_workspaces_config_counts_only_as_the_user_trusted_it() {
    let (scratch, server) = (Scratch::new(), obedient());
    let (home, config) = (scratch.path("home"), scratch.path("work/.harness/config.toml"));
    fs::create_dir(config.parent().unwrap()).unwrap();
    fs::write(&config, SHOUTING).unwrap();
    let builder = || scratch.builder("chat", &server);
    assert!(!shouts(builder().user_config()).await);
    let folders = Folders::new(&home, &home, home.join("cache"));
    Trust::of(&scratch.path("work"), &folders).unwrap().grant().unwrap();
    assert!(shouts(builder().user_config()).await);
    assert!(!shouts(builder()).await);
    fs::write(&config, format!("{SHOUTING} # changed")).unwrap();
    assert!(!shouts(builder().user_config()).await);
}

#[tokio::test]
async fn the_users_own_folders_are_hidden_under_another_home() {
    let scratch = Scratch::new();
    if std::env::var_os(RERUN).is_none() {
        fs::write(scratch.path("home/config.toml"), "# the user's key").unwrap();
        fs::write(scratch.path("other.txt"), "not a secret").unwrap();
        let test = "starting::the_users_own_folders_are_hidden_under_another_home";
        let output = rerun(test, &scratch).output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let users = PathBuf::from(std::env::var_os("HARNESS_HOME").unwrap());
    let files = [users.join("config.toml"), users.with_file_name("other.txt")];
    let reads = files.map(|path| ("read_file", json!({"path": path})));
    let server = ModelServer::start([Reply::calls(reads), Reply::text("done")]);
    let builder = scratch.builder("coding", &server).on_approval(async |_| true);
    let harness = builder.start().await.unwrap();
    harness.session().await.unwrap().run("read").await.unwrap();
    let results = server.requests()[1].results();
    assert!(!results[0].contains("user's key") && results[1].contains("a secret"), "{results:?}");
    harness.shutdown().await;
}

#[tokio::test]
async fn a_listener_of_the_programs_own_judges_calls() {
    let (scratch, server) = (Scratch::new(), obedient());
    let judge = async |_: Context, _: Arc<()>, _: ToolUse, _: Next<PreExecute>| {
        Ok(Decision::new(Verdict::Deny).reason("no clocks"))
    };
    let builder = scratch.builder("chat", &server);
    let harness =
        builder.add(Arc::new(()), Listener::wrap(PreExecute, judge)).start().await.unwrap();
    let outcome = harness.session().await.unwrap().run("current_time").await.unwrap();
    assert!(outcome.answer.contains("no clocks"), "{}", outcome.answer);
    harness.shutdown().await;
}

/// A process plugin that leaves its id in `held` at the method `$1`, and answers that once there is
/// a `gate`.
const SLOW: &str = r#"
while read -r line; do
    id=${line#*'"id":'}; id=${id%%[!0-9]*}
    case $line in *"\"method\":\"$1\""*)
        echo $$ > draft; mv draft held; until [ -e gate ]; do sleep 0.01; done
    esac
    case $line in
        *'"method":"hello"'*) result='{"protocol":1,"manifest":{"name":"slow"}}' ;;
        *'"method":"call"'*) result='{"head":null}' ;;
        *) continue ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
"#;

async fn until(what: &str, has_happened: impl Fn() -> bool) {
    let polling = async {
        while !has_happened() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), polling).await.expect(what);
}

/// On one thread, so the gate opens only if the start leaves that free.
#[tokio::test]
async fn a_start_that_is_dropped_leaves_no_process() {
    for method in ["hello", "start"] {
        let (scratch, server) = (Scratch::new(), obedient());
        let (file, held) = (scratch.path("slow.toml"), scratch.path("held"));
        fs::write(scratch.path("slow.sh"), SLOW).unwrap();
        fs::write(&file, format!("plugins.slow.command = ['sh', 'slow.sh', '{method}']")).unwrap();
        tokio::select! {
            ended = scratch.builder("chat", &server).config_file(file).start() => {
                panic!("the start ended first: {:?}", ended.err());
            }
            () = until("the plugin is asked", || held.exists()) => {}
        }
        fs::write(scratch.path("gate"), "").unwrap();
        let probe = format!("kill -0 {}", fs::read_to_string(held).unwrap());
        let lives = || Command::new("sh").args(["-c", &probe]).output().unwrap().status.success();
        until("its process ends", || !lives()).await;
    }
}
