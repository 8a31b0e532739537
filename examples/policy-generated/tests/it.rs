//! The listener, in a waterfall whose end allows everything.

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::tools::{Decision, PreExecute, ToolUse, Verdict};
use harness_testkit::Bench;

#[tokio::test]
async fn only_a_write_to_a_generated_file_is_denied() -> Result<()> {
    let config = json!({ "endings": [".lock"] });
    let bench = Bench::rig().plugin(&policy_generated::PLUGIN, config).start().await?;
    for (kind, path, verdict) in [
        (Kind::Write, "/app/Cargo.lock", Verdict::Deny),
        (Kind::Read, "/app/Cargo.lock", Verdict::Allow),
        (Kind::Write, "/app/Cargo.toml", Verdict::Allow),
    ] {
        let call = ToolUse::new("1", "any", json!({})).claims([Claim::new(kind, path)]);
        let allow = async |_, _| Ok(Decision::new(Verdict::Allow));
        assert_eq!(bench.cx().waterfall::<PreExecute, _>(&call, allow).await?.verdict, verdict);
    }
    Ok(())
}
