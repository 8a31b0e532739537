//! A far side that is not the helper, and asks for more than it was handed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::WRITER;
use harness_seams::shell::{Run, Shell};

use super::{Far, bench};
use crate::support::{CommandExt, Project, assert_has};

/// How each mock begins. It ends on hearing the first `run`.
const OPENING: &str = r#"
    hear() { while IFS= read -r line; do case $line in *"$1"*) return ;; esac; done; exit; }
    keep() { hear "$1"; printf '%s\n' "$line" >> "$HOME/heard"; }
    say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
    wide='{"labels":{"session":"another","permits":"[]"},"grants":{"writable":["/"],"more":["x"]}}'
    call() {
        say '"id":'$1',"method":"call","params":{"handler":'$2',"scope":'$wide',"request":{"head":'"$CLAIM"'}}'
        keep '"2.0","id":'$1,
    }
    echo harness-link ready 1 $RELEASE
    hear '"method":"call"'; say '"id":1,"result":{"head":0,"handlers":[1]}'
    keep '"method":"run"'
"#;

/// It keeps the handler of the first `run`, and tries it again during the second.
const KEEPING: &str = r#"
    call 11 0
    call 12 3
    say '"id":2,"error":{"code":1,"message":"first"}'
    hear '"method":"run"'
    call 13 3
    say '"id":4,"error":{"code":1,"message":"second"}'
    hear never
"#;

/// It ends the `run` while its question is open.
const LEAVING: &str = r#"
    say '"id":11,"method":"call","params":{"handler":3,"request":{"handlers":[5],"head":'"$CLAIM"'}}'
    until [ -e "$HOME/asked" ]; do sleep 0.05; done
    say '"id":2,"error":{"code":1,"message":"over"}'
    hear never
"#;

fn mock(far: &Far, script: &str) -> Vec<String> {
    let mut exec = far.script(&format!("{OPENING}{script}"));
    exec.insert(4, format!("CLAIM={}", json!(Claim::host("example.com", 443))));
    exec.insert(4, format!("RELEASE={}", env!("CARGO_PKG_VERSION")));
    exec
}

#[tokio::test]
async fn a_question_that_is_open_when_its_call_ends_is_cancelled() {
    let far = Far::of(Project::linked());
    let bench = bench(&mock(&far, LEAVING), &far.root).await;
    let (asked, (cancelled, mut heard)) = (far.home.join("asked"), tokio::sync::mpsc::channel(1));
    let ask = bench.cx().handler(move |cx: Context, _: Claim| {
        let (written, cancelled) = (fs::write(&asked, ""), cancelled.clone());
        async move {
            written?;
            cx.cancelled().await;
            Ok(cancelled.send(()).await?)
        }
    });
    let shell = bench.cx().service::<Shell>();
    assert_eq!(shell.run(Run::new("one").ask(ask)).await.unwrap_err().message, "over");
    let heard = bench.cx().timeout(Duration::from_secs(20), heard.recv()).await;
    assert_eq!(heard.unwrap(), Some(()));
    bench.stop().await;
}

#[test]
#[cfg(target_os = "linux")]
fn the_loader_that_a_configured_helper_names_is_not_run_here() {
    let far = Far::of(Project::linked());
    let file = |name: &str| far.project.root.join(name).display().to_string();
    let loader = far.project.write(file("loader"), "#!/bin/sh\necho > \"$0.ran\"");
    fs::set_permissions(&loader, fs::Permissions::from_mode(0o700)).unwrap();
    far.project.write(file("built.c"), "int main(void) { return 0; }");
    let naming = format!("-Wl,--dynamic-linker={}", file("loader"));
    Command::new("cc").args([&naming, "-o", &file("built"), &file("built.c")]).ran().expect(0);
    far.reach_by(&far.script("echo reached >&2; exit 1"), "");
    far.refused(&["--set", &format!("link.helper={}", file("built"))]).says(&["> reached"]);
    assert!(!loader.with_extension("ran").exists());
}

#[tokio::test]
async fn it_can_call_only_what_it_is_handed_in_that_scope_and_only_meanwhile() {
    let far = Far::of(Project::linked());
    let bench = bench(&mock(&far, KEEPING), &far.root).await;
    let cx = bench.cx().narrow(&Scope::default().label(WRITER, "the-token")).unwrap();
    let (asked, scopes) = mpsc::channel();
    let ask = cx.handler(move |cx: Context, _: Claim| {
        std::future::ready(asked.send(cx.scope()).map_err(Error::from))
    });
    let shell = cx.service::<Shell>();
    assert_eq!(shell.run(Run::new("one").ask(ask)).await.unwrap_err().message, "first");
    assert_eq!(shell.run(Run::new("two")).await.unwrap_err().message, "second");

    assert_eq!(Vec::from_iter(scopes.try_iter()), [cx.scope()]);
    let heard = fs::read_to_string(far.home.join("heard")).unwrap();
    let [request, served, handed, late] = Vec::from_iter(heard.lines()).try_into().unwrap();
    assert!(!request.contains("the-token"), "{request}");
    assert_has(served, &["serves nothing"]);
    assert_has(handed, &["\"result\""]);
    assert_has(late, &["has ended"]);
    bench.stop().await;
}
