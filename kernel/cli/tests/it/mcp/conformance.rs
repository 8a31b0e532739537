//! The client scenarios of the official conformance suite. docs/mcp-conformance.md gives the results.

mod user;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::panic::catch_unwind;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use crate::peers::{node_program, with_only_loopback};
use crate::support::{CommandExt, Project, assert_has, checkout};

const SCENARIOS: usize = 48;
const NOT_PASSED: [&str; 8] = [
    "auth/dpop",
    "auth/dpop-nonce",
    "auth/enterprise-managed-authorization",
    "json-schema-2020-12-preservation",
    "sep-2640-client-no-prefetch",
    "sep-2640-client-verify-digest",
    "sep-2640-client-verify-frontmatter",
    "sep-2640-client-verify-size",
];
/// The suite starts every scenario at once, and they queue for this many users.
const AT_ONCE: usize = 4;
/// The suite's command. It hands its scenario to this test, and waits until that is done with it.
const RELAY: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$1"
printf '%s\n' "$MCP_CONFORMANCE_SCENARIO" "$2" "$MCP_CONFORMANCE_CONTEXT" >&3
read -r <&3 || true"#;

/// A scenario's name, and how it went for the user.
type Visit = (String, Result<(), String>);

#[test]
#[ignore = "installs Node 22 and the conformance suite"]
fn the_client_scenarios_pass_but_for_those_listed() {
    with_only_loopback(|| {
        // This runs each at 2025-11-25, but for those that only the newer revision has.
        let all = run(&["--suite", "all"]);
        assert_eq!(all.len(), SCENARIOS);
        let newest = run(&["--suite", "all", "--spec-version", "2026-07-28"]);
        let faults =
            all.iter().chain(&newest).filter_map(|(name, it)| Some((name, it.as_ref().err()?)));
        let failed = BTreeSet::from_iter(faults.clone().map(|(name, _)| name.as_str()));
        let news = faults.filter(|(name, _)| !NOT_PASSED.contains(&name.as_str()));
        let news = String::from_iter(news.map(|(name, fault)| format!("\n\n{name}: {fault}")));
        assert_eq!(Vec::from_iter(failed), NOT_PASSED, "{news}");

        let page = std::fs::read_to_string(checkout().join("docs/mcp-conformance.md")).unwrap();
        assert_has(&page, &NOT_PASSED);
        assert_has(&page, &[&format!("{} of the {SCENARIOS}", SCENARIOS - NOT_PASSED.len())]);
    });
}

/// The verdict on each scenario. It is stricter than the suite's, which passes one whose every
/// check was skipped, and in a whole run does not look at how the client ended.
fn run(selection: &[&str]) -> BTreeMap<String, Result<(), String>> {
    let (began, scratch) = (Instant::now(), Project::linked());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (relay, port) = (scratch.write("relay", RELAY), listener.local_addr().unwrap().port());
    let (done, visits) = channel();
    for _ in 0..AT_ONCE {
        let (listener, done) = (listener.try_clone().unwrap(), done.clone());
        std::thread::spawn(move || listener.incoming().for_each(|it| serve(&it.unwrap(), &done)));
    }
    let mut suite = node_program("conformance");
    suite.arg("client").args(selection).args(["--verbose", "--timeout", "600000", "--command"]);
    let ran =
        suite.arg(format!("bash {} {port}", relay.display())).current_dir(&scratch.workspace).ran();
    let (_, summary) = ran.stdout.split_once("=== SUITE SUMMARY ===").expect(&ran.stderr);
    let verdicts = BTreeMap::from_iter(visits.try_iter().map(|(name, visit)| {
        let (_, rest) = summary.split_once(&format!(" {name}: ")).expect(summary);
        let said = rest.split(['✓', '✗']).next().unwrap().trim();
        let is_passed = summary.contains(&format!("✓ {name}: ")) && !said.starts_with("0 passed");
        let verdict = match visit {
            Ok(()) if is_passed => Ok(()),
            visit => Err(format!("{said}\n{}", visit.err().unwrap_or_default())),
        };
        (name, verdict)
    }));
    let passed = verdicts.values().filter(|verdict| verdict.is_ok()).count();
    println!("{}: {passed} of {} in {:.1?}", selection.join(" "), verdicts.len(), began.elapsed());
    verdicts
}

fn serve(relay: &TcpStream, done: &Sender<Visit>) {
    let mut lines = BufReader::new(relay).lines();
    let [name, url, context] = [(); 3].map(|()| lines.next().unwrap().unwrap());
    let context = serde_json::from_str(&context).unwrap_or_default();
    let visit = catch_unwind(|| user::visit(&name, &url, &context));
    done.send((name, visit.unwrap_or_else(|_| Err("the test panicked".into())))).unwrap();
}
