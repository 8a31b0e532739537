//! The tools over an `fs` that is lost in the middle of each change.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::fs::Fs;
use harness_testkit::Bench;

#[tokio::test]
async fn a_change_that_was_cut_off_has_an_unknown_outcome() {
    let start = async |cx: Context, _| {
        cx.forward::<Fs, _>(async |_, method: String, _| {
            let code = if method == "read" { code::NOT_FOUND } else { code::UNKNOWN_OUTCOME };
            Err(Error::new(code, "gone"))
        })
    };
    let lost = Definition::<NoConfig>::new("lost").provides::<Fs>().start(start).build();
    let bench = Bench::rig().define(lost).plugin(&crate::PLUGIN, json!({})).start().await.unwrap();
    for tool in ["write_file", "delete_file"] {
        let error = bench.call_tool(tool, json!({"path": "a", "content": "x"})).await.unwrap_err();
        assert_eq!(error.message, "`a` may have been changed, outcome unknown: gone");
    }
}
