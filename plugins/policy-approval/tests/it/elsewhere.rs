//! A shell with another language, and a workspace on another machine.

use harness_sdk::abi::Plugin;
use harness_sdk::codec::encode;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig, Service};
use harness_seams::fs::Fs;
use harness_seams::scope::WORLD;
use harness_seams::shell::{Info, Shell};
use harness_seams::tools::Verdict::{Allow, Ask, Deny};
use harness_seams::tools::{Decision, PreExecute};
use harness_testkit::Bench;

use crate::{Policy, leaving, loose, sandboxed};

/// It gives one answer to every call.
fn answering<S: Service>(answer: Result<Value>) -> Plugin {
    let start = move |cx: Context, _| {
        let answer = answer.clone();
        let serve = move |_, _, _| std::future::ready(answer.clone().and_then(|it| encode(&it)));
        std::future::ready(cx.forward::<S, _>(serve))
    };
    Definition::<NoConfig>::new(S::NAME).provides::<S>().start(start).build()
}

fn shell(program: &str) -> Plugin {
    answering::<Shell>(Ok(json!(Info::new("local", "linux", "x86_64", program))))
}

pub async fn under(program: &str, config: Value) -> Policy {
    let rig = Bench::rig().define(shell(program));
    Policy(rig.plugin(&harness_policy_approval::PLUGIN, config).start().await.unwrap())
}

#[tokio::test]
async fn in_another_language_only_bare_words_match_an_allow_rule() {
    // To bash each of these is one `echo`.
    let disguised = [r#"echo "a\"; ri x; \"b""#, "echo a\\;ri x", "echo '‘; ri x; ’'", "echo @a"];
    let allow = json!({"allow": ["bash(echo *)", "bash(cargo test *)"]});
    under("/bin/dash", allow.clone()).await.expect(Allow, loose, &disguised).await;
    for program in ["/usr/bin/pwsh", "/bin/zsh", "nu"] {
        let policy = under(program, allow.clone()).await;
        for call in [loose, sandboxed] {
            policy.expect(Ask, call, &disguised).await;
            policy.expect(Ask, call, &["pwd", "Remove-Item x", "echo a; echo b", ""]).await;
            policy.expect(Allow, call, &["echo a", "cargo test --lib a/b.rs"]).await;
        }
        policy.expect(Ask, leaving, &["echo a"]).await;
    }
    let all = under("pwsh", json!({"allow": ["bash"]})).await;
    all.expect(Allow, sandboxed, &disguised).await;
    let offered = under("pwsh", json!({})).await.decide(&sandboxed("cargo test x")).await;
    assert_eq!(offered.rules, ["bash(cargo test *)"]);
}

#[tokio::test]
async fn in_another_language_a_deny_rule_may_apply_to_any_command() {
    let others = ["Remove-Item x", "RM x", "& ('r' + 'm') x", "git status"];
    for (mode, doubtful) in [("ask", Ask), ("allow", Deny)] {
        let config = json!({"mode": mode, "allow": ["bash"], "deny": ["bash(rm *)"]});
        let policy = under("pwsh", config).await;
        policy.expect(Deny, sandboxed, &["rm x"]).await;
        policy.expect(doubtful, sandboxed, &others).await;

        let config = json!({"mode": mode, "allow": ["bash"], "deny": ["write_file(*.lock)"]});
        let policy = under("pwsh", config).await;
        let changes = ["Set-Content a.lock x", "sc -Path:a.lock x", "sc ('a.lo' + 'ck') x"];
        policy.expect(doubtful, sandboxed, &changes).await;
        policy.expect(Allow, sandboxed, &["Set-Content a.txt x"]).await;
    }
}

#[tokio::test]
async fn a_call_is_refused_if_its_files_could_not_be_looked_up() {
    for code in [code::UNKNOWN_OUTCOME, code::UNAVAILABLE] {
        let config = json!({"mode": "allow", "deny": ["read_file(*.pem)"]});
        let fs = answering::<Fs>(Err(Error::new(code, "the link was lost")));
        let rig = Bench::rig().define(fs).define(shell("bash"));
        let bench = rig.plugin(&harness_policy_approval::PLUGIN, config).start().await.unwrap();
        let cx = bench.cx().narrow(&Scope::default().label(WORLD, "box")).unwrap();
        let usual = async |_, _| Ok(Decision::new(Allow));
        let decision = cx.waterfall::<PreExecute, _>(&loose("cat link"), usual).await.unwrap();
        assert!(decision.verdict == Deny && decision.reason.contains("was lost"), "{decision:?}");
    }
}
