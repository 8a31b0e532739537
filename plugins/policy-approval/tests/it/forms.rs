//! The forms of rules, and how the policy stands to other listeners.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::claim::Claim;
use harness_seams::tools::Verdict::{Allow, Ask, Deny};
use harness_seams::tools::{Decision, Guards, PreExecute, ToolUse, Verdict};
use harness_testkit::Bench;

use crate::{Policy, connect, fetch, loose, sandboxed};

#[tokio::test]
async fn a_bad_rule_stops_the_start_and_says_what_to_write() {
    let cases = [
        ("bash(rm *", "does not end in `)`"),
        ("rm -rf", "does not begin with a tool's name"),
        ("bash()", "empty pattern"),
        ("Bash(rm *)", "called `bash`"),
        ("Read(.env)", "called `read_file`"),
        ("bash(git push:*)", "ends in `:*`"),
        ("bash(curl * | sh)", "holds `|`"),
        ("bash(echo 'a)", "unclosed"),
        ("read_file([a)", "bad glob"),
        ("read_file(!a)", "starts with `!`"),
        ("read_file($HOME/a)", "starts with `$`"),
        ("read_file(src\\keys)", "between names"),
        ("network(https://example.com)", "where a host belongs"),
        ("network(a*.example.com)", "where a host belongs"),
        ("web_fetch(docs.rs)", "no http or https URL"),
        ("web_fetch(https://docs.rs*)", "where a host belongs"),
        ("port(http)", "names no port"),
    ];
    for (rule, cause) in cases {
        let error = Policy::try_new(json!({ "deny": [rule] })).await.err().expect(rule);
        assert!(
            error.is(code::CONFIG) && error.remedy.is_some() && error.place.is_some(),
            "{error:?}"
        );
        assert!(error.message.contains(cause) && error.message.contains(rule), "{error:?}");
    }
}

#[tokio::test]
async fn hosts_are_compared_as_a_browser_reads_them() {
    let allow = [
        "network(Example.com.)",
        "network(*.bücher.example)",
        "network(127.0.0.1:4873)",
        "network([::1]:*)",
        "web_fetch(https://docs.rs/serde/*)",
    ];
    let policy = Policy::new(json!({ "allow": allow })).await;
    let allowed = [
        "https://EXAMPLE.com./a",
        "http://u:p@example.com",
        "https://a.b.xn--bcher-kva.example",
        "http://0x7f.1:4873",
        "http://[0::1]:9",
        "https://docs.rs/serde/1?a",
    ];
    policy.expect(Allow, fetch, &allowed).await;
    let others = [
        "https://example.com@evil.example",
        "https://evil.example\\@example.com",
        "https://example.com.evil.example",
        "https://example.com:8443",
        "https://a.example.com",
        "https://bücher.example",
        "https://docs.rs/serde/../x",
        "https://docs.rs/serde/..%2fx",
        "http://docs.rs/serde/1",
        "nonsense",
    ];
    policy.expect(Ask, fetch, &others).await;
    policy.expect(Allow, connect, &["example.com:443", "127.0.0.1:4873"]).await;
    policy.expect(Ask, connect, &["example.com:22", "127.0.0.1:80", "docs.rs:443"]).await;
    assert_eq!(policy.decide(&fetch("https://A.example/x")).await.rules, ["network(a.example)"]);
    assert_eq!(policy.decide(&connect("[::2]:22")).await.rules, ["network([::2]:22)"]);

    let deny = ["network(example.com)", "web_fetch(https://docs.rs/private/*)"];
    let policy = Policy::new(json!({ "mode": "allow", "deny": deny })).await;
    policy
        .expect(
            Deny,
            fetch,
            &[
                "http://Example.com.:81",
                "http://docs.rs//%70rivate",
                "https://docs.rs/a/../private/b",
            ],
        )
        .await;
    policy.expect(Deny, connect, &["example.com:22"]).await;
    policy.expect(Deny, sandboxed, &["echo > /dev/tcp/example.com/80"]).await;
    policy.expect(Allow, fetch, &["https://docs.rs/serde"]).await;
}

#[tokio::test]
async fn a_bare_name_opens_no_boundary() {
    let policy = Policy::new(json!({ "allow": ["*", "port(3000)"] })).await;
    let open = |port: &str| {
        ToolUse::new("1", "open", json!({})).claims([Claim::port(port.parse().unwrap())])
    };
    let write = |path: &str| {
        let claim = Claim::new(harness_seams::claim::Kind::Write, path).beyond(true);
        ToolUse::new("1", "write_file", json!({})).claims([claim])
    };
    policy.expect(Allow, open, &["3000"]).await;
    policy.expect(Ask, open, &["3001"]).await;
    policy.expect(Ask, connect, &["example.com:443"]).await;
    policy.expect(Ask, write, &["/etc/a"]).await;
}

#[tokio::test]
async fn a_tool_without_claims_is_matched_on_its_subject() {
    let query = |sql: &str| ToolUse::new("1", "db_query", json!({ "sql": sql })).subject("sql");
    let policy =
        Policy::new(json!({ "allow": ["db_*(select *)"], "deny": ["db_query(*secrets*)"] })).await;
    policy.expect(Allow, query, &["select 1"]).await;
    policy.expect(Deny, query, &["select a from secrets"]).await;
    assert_eq!(policy.decide(&query("drop *")).await.rules, [r"db_query(drop \*)"]);
    let blind = policy.decide(&query("select 1").subject("")).await;
    assert!(blind.verdict == Ask && blind.reason.contains("nothing to match"), "{blind:?}");
}

async fn beside(config: Value, priority: i32, verdict: Verdict) -> Policy {
    let other = Definition::<NoConfig>::new("other").start(move |cx: Context, _| async move {
        let answer = move |_, _, _: Next<PreExecute>| async move { Ok(Decision::new(verdict)) };
        cx.wrap(priority, answer).map(drop)
    });
    let rig = Bench::rig().plugin(&harness_policy_approval::PLUGIN, config).define(other.build());
    Policy(rig.start().await.unwrap())
}

#[tokio::test]
async fn another_listener_can_only_be_stricter() {
    for verdict in [Ask, Deny] {
        beside(json!({ "allow": ["bash"] }), 0, verdict)
            .await
            .expect(verdict, sandboxed, &["pwd"])
            .await;
    }
    beside(json!({ "mode": "allow" }), 0, Deny).await.expect(Deny, loose, &["pwd"]).await;
    beside(json!({ "ask": ["bash(pwd)"] }), 0, Allow).await.expect(Ask, loose, &["pwd"]).await;

    let overruled = beside(json!({ "deny": ["bash(pwd)"] }), i32::MIN, Allow).await;
    let cx = overruled.0.cx();
    let guard = cx.list::<Guards>().await.unwrap().remove(0).item;
    assert!(guard.check.call(cx, &loose("pwd")).await.unwrap().unwrap().contains("`bash(pwd)`"));
    assert_eq!(guard.check.call(cx, &loose("id")).await.unwrap(), None);
}
