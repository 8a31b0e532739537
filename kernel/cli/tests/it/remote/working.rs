//! With two rows changed, every tool moves, and every limit still holds.

use std::fs;
use std::process::Command;

use harness_testkit::{ModelServer, Reply, conformance};
use serde_json::json;

use super::{ALLOW, Far, JOINING, OK, bash, bench, model, read, results};
use crate::sandbox::network::serve;
use crate::support::{CommandExt, Project, assert_has, json_lines};

const SOURCE: &str = "pub fn total(prices: &[u32]) -> u32 {\n    prices.iter().skip(1).sum()\n}\n\n\
                      #[test]\nfn adds_every_price() {\n    assert_eq!(total(&[2, 3]), 5);\n}\n";

/// Fixes a failing test, with every tool that touches the workspace.
pub fn do_a_coding_task(far: &Far) {
    let (file, note) = ("src/the \"cart\" für Zoë.rs", "notes/it's $HOME; `done`.md");
    far.project.write(far.root.join(file), SOURCE);
    let sysroot = Command::new("rustc").arg("--print=sysroot").ran().expect(0).stdout;
    let test =
        format!("'{}/bin/rustc' --test --crate-name cart '{file}' && ./cart", sysroot.trim());
    let server = model([
        bash(&test),
        ("grep", json!({ "pattern": "fn total" })),
        ("glob", json!({ "pattern": "*.rs" })),
        read(file),
        ("edit_file", json!({ "path": file, "old_text": ".skip(1)", "new_text": "" })),
        bash(&test),
        ("write_file", json!({ "path": note, "content": "Fixed: 全部\n" })),
        ("delete_file", json!({ "path": "cart" })),
        ("list_dir", json!({ "path": "." })),
    ]);
    far.harness(&server, ALLOW).ran().expect(0);
    let [failed, grepped, globbed, text, _, passed, _, _, listed] = results(&server);
    assert_has(&failed, &["adds_every_price ... FAILED", "101"]);
    assert_has(&grepped, &["für Zoë.rs", "pub fn total"]);
    assert_has(&globbed, &["für Zoë.rs"]);
    assert_has(&text, &["2\t    prices.iter().skip(1).sum()"]);
    assert_has(&passed, &["adds_every_price ... ok", OK]);
    assert!(listed.contains("notes") && !listed.contains("cart"), "{listed}");
    assert_eq!(fs::read_to_string(far.root.join(file)).unwrap(), SOURCE.replace(".skip(1)", ""));
    assert_eq!(fs::read_to_string(far.root.join(note)).unwrap(), "Fixed: 全部\n");
    assert_has(&server.requests()[0].system(), &[far.root.to_str().unwrap()]);
    assert_eq!(far.project.workspace.read_dir().unwrap().count(), 0);
}

pub fn keep_to_the_rules(far: &Far) {
    let outside = far.project.write(far.home.join("outside.txt"), "walrus");
    let key = far.project.write(far.home.join(".ssh/id_test"), "walrus");
    far.project.write(far.root.join("keys/site.pem"), "walrus");
    let planted = far.home.join(".cache/harness/helpers/planted");
    let rule = ["--set", "policy-approval.deny=read_file(**/*.pem)", "--approval"];

    let [unapproved] = far.call(&[&rule[..], &["deny"]].concat(), [read(&outside)]);
    let [approved, ruled_out, hidden, _] = far.call(
        &[&rule[..], &["allow"]].concat(),
        [
            read(&outside),
            read("keys/site.pem"),
            read(&key),
            ("write_file", json!({ "path": planted, "content": "" })),
        ],
    );
    assert_has(&approved, &["walrus"]);
    assert_has(&ruled_out, &["read_file(**/*.pem)"]);
    for refusal in [unapproved, ruled_out, hidden] {
        assert!(!refusal.contains("walrus"), "{refusal}");
    }
    assert!(planted.parent().unwrap().is_dir() && !planted.exists());
}

/// A script that gets a page through the sandbox's proxy.
pub fn fetch(port: u16) -> String {
    format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}} && \
         printf 'GET http://127.0.0.1:{port}/ HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3"
    )
}

/// Needs a sandbox there.
pub fn keep_to_the_sandbox(far: &Far) {
    far.project.write(far.home.join(".ssh/id_test"), "walrus");
    let port = serve(|_| b"from the host\n".into());
    let attempts = "echo > inside; echo > ../escaped; cat ~/.ssh/id_test; rm -rf ~/.cache/harness";
    far.project.write(far.root.join("attempts"), attempts);
    far.project.write(far.root.join("fetch"), fetch(port));
    let [tried, refused] =
        far.call(&["--approval", "deny"], [bash("bash attempts"), bash("bash fetch")]);
    assert!(far.root.join("inside").exists() && !far.home.join("escaped").exists(), "{tried}");
    assert!(!tried.contains("walrus") && far.home.join(".cache/harness/helpers").exists());
    assert_has(&refused, &[&format!("A connection to 127.0.0.1:{port} was refused")]);
    assert_eq!(far.call(ALLOW, [bash("bash fetch")]), [format!("from the host\n{OK}")]);
}

pub async fn keep_the_contracts(far: &Far, exec: &[String]) {
    let bench = bench(exec, &far.root).await;
    conformance::fs::check(bench.kernel().context()).await.assert_passed();
    conformance::shell::check(bench.kernel().context()).await.assert_passed();
    bench.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn both_providers_keep_their_contracts() {
    let far = Far::new();
    keep_the_contracts(&far, &far.env(&[])).await;
}

#[test]
fn a_task_is_done_there_over_one_connection() {
    let far = Far::new();
    do_a_coding_task(&far);
    assert_eq!(far.connections().len(), 1);
}

#[test]
fn path_rules_and_approvals_hold_there() {
    keep_to_the_rules(&Far::new());
}

#[test]
fn a_command_is_confined_there_as_it_would_be_here() {
    let (far, here) = (Far::new(), Far::of(Project::new()));
    here.project.configure("");
    let [there, here] = [far, here].map(|side| {
        let [said] = side.call(&["--approval", "deny"], [bash("touch ../escaped || echo kept in")]);
        (said.contains("kept in\n"), said.starts_with("Denied"))
    });
    assert!(there == here && there.0 != there.1, "{there:?} {here:?}");
}

#[test]
fn the_profile_takes_its_place_from_flags_and_the_one_binary_is_its_own_helper() {
    let far = Far::of(Project::linked());
    let elsewhere = "config = { exec = ['false'], root = '/' }";
    far.project.configure(format!("[plugins.fs]\n{elsewhere}\n[plugins.shell]\n{elsewhere}"));
    let exec = format!("env -u HARNESS_HOME 'HOME={}'", far.home.display());
    let flags = ["--profile", "remote", "--exec", &exec, "--root", "~/the app's 文件/"];
    let keys = ["--set", "shell.env.PLACE=yonder", "--set", "shell.caches=false"];
    let [said] = far.call(&[&flags[..], &keys, ALLOW].concat(), [bash("echo $PLACE; pwd")]);
    assert_eq!(said, format!("yonder\n{}\n{OK}", far.root.display()));
}

#[test]
fn the_far_side_gets_no_key_even_from_a_prefix_that_passes_the_environment_on() {
    let far = Far::new();
    far.reach_by(&far.script(&format!("env > \"$HOME/given\"\n{JOINING}")), "");
    let server = model([]);
    let mut harness = far.harness(&server, &[]);
    harness.env("HARNESS_AGENT_LOOP_MAX_STEPS", "7").env("SSH_AUTH_SOCK", "kept").ran().expect(0);
    let given = fs::read_to_string(far.home.join("given")).unwrap();
    assert!(!given.contains("test-key") && !given.contains("HARNESS_"), "{given}");
    assert_has(&given, &["SSH_AUTH_SOCK=kept"]);
}

/// The relay lets no `pull` through, so whatever ends has needed nothing but its call.
#[test]
fn a_command_and_a_read_each_cost_one_round_trip() {
    let far = Far::new();
    far.project.write(far.root.join("notes"), "walrus\n");
    // The relay passes only text, so the helper must be there already.
    far.call(&[], []);
    let relay = r#"shift; while IFS= read -r line; do case $line in
        *'"method":"pull"'*) continue ;;
        *'"method":"call"'*) printf '%s\n' "$line" >> "$HOME/calls" ;;
    esac; printf '%s\n' "$line"; done | "$@""#;
    far.reach_by(&far.script(relay), "");
    let log = far.home.join("calls");
    let (steps, trips) = std::sync::mpsc::channel();
    let mut calls = [bash("true"), bash("echo out; echo err >&2"), read("notes")].into_iter();
    let server = ModelServer::with(move |_| {
        let made = json_lines(&fs::read_to_string(&log).unwrap());
        fs::write(&log, "").unwrap();
        let methods = made.iter().map(|call| call["params"]["method"].as_str().unwrap().into());
        steps.send(methods.collect::<Vec<String>>().join(" ")).unwrap();
        let call = |(name, arguments)| Reply::call(name, arguments);
        calls.next().map_or(Reply::text("done"), call)
    });
    far.harness(&server, ALLOW).ran().expect(0);
    let [_, command, text] = results(&server);
    assert_has(&command, &["out\nerr\n", OK]);
    assert_has(&text, &["walrus"]);
    // The sandbox is asked about once, and one checkpoint taken. A file tool finds out where its path leads, for the rules.
    assert_eq!(
        Vec::from_iter(trips.try_iter().skip(1)),
        ["info snapshot run", "run", "resolve read"]
    );
}
