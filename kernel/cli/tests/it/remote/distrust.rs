//! A far side that is not the helper, and asks for more than it was handed.

use std::fs;
use std::sync::mpsc;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::WRITER;
use harness_seams::shell::{Run, Shell};

use super::{Far, bench};
use crate::support::{Project, assert_has};

/// It keeps the handler of the first `run`, and tries it again during the second.
const MOCK: &str = r#"
    hear() { while IFS= read -r line; do case $line in *"$1"*) return ;; esac; done; exit; }
    keep() { hear "$1"; printf '%s\n' "$line" >> "$HOME/heard"; }
    say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
    wide='{"labels":{"session":"another","permits":"[]"},"grants":{"writable":["/"],"more":["x"]}}'
    call() {
        say '"id":'$1',"method":"call","params":{"handler":'$2',"scope":'$wide',"request":{"head":'"$CLAIM"'}}'
        keep '"2.0","id":'$1,
    }
    echo harness-link ready 1
    hear '"method":"call"'; say '"id":1,"result":{"head":0,"handlers":[1]}'
    keep '"method":"run"'
    call 11 0
    call 12 3
    say '"id":2,"error":{"code":1,"message":"first"}'
    hear '"method":"run"'
    call 13 3
    say '"id":4,"error":{"code":1,"message":"second"}'
    hear never
"#;

#[tokio::test]
async fn it_can_call_only_what_it_is_handed_in_that_scope_and_only_meanwhile() {
    let far = Far::of(Project::linked());
    let mut exec = far.script(MOCK);
    exec.insert(4, format!("CLAIM={}", json!(Claim::host("example.com", 443))));
    let bench = bench(&exec, &far.root).await;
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
