//! The policy alone, with no `fs`. What depends on files is tested through the launcher.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod commands;
mod elsewhere;
mod forms;
mod generated;
mod options;
mod saving;

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::tools::{Decision, Effect, PreExecute, ToolUse, Verdict};
use harness_testkit::Bench;

struct Policy(Bench);

impl Policy {
    async fn try_new(config: Value) -> Result<Self> {
        Bench::rig().plugin(&harness_policy_approval::PLUGIN, config).start().await.map(Self)
    }

    async fn new(config: Value) -> Self {
        Self::try_new(config).await.unwrap()
    }

    async fn decide(&self, call: &ToolUse) -> Decision {
        let usual = async |_, _| Ok(Decision::new(Verdict::Ask).reason("usual"));
        self.0.cx().waterfall::<PreExecute, _>(call, usual).await.unwrap()
    }

    /// Asserts the verdict on each of `subjects`.
    async fn expect(&self, verdict: Verdict, call: fn(&str) -> ToolUse, subjects: &[&str]) {
        let mut wrong = Vec::new();
        for subject in subjects {
            let decision = self.decide(&call(subject)).await;
            if decision.verdict != verdict {
                wrong.push(format!("{subject:?}: {:?}, as {}", decision.verdict, decision.reason));
            }
        }
        assert!(wrong.is_empty(), "not {verdict:?}:\n{}", wrong.join("\n"));
    }
}

fn bash(claim: Claim) -> ToolUse {
    let call = ToolUse::new("1", "bash", json!({ "command": claim.target }));
    call.subject("command").claims([claim])
}

/// Where there is no sandbox.
fn loose(script: &str) -> ToolUse {
    bash(Claim::new(Kind::Command, script))
}

fn sandboxed(script: &str) -> ToolUse {
    bash(Claim::new(Kind::Command, script).confined(true))
}

fn leaving(script: &str) -> ToolUse {
    bash(Claim::new(Kind::Command, script).beyond(true))
}

fn fetch(url: &str) -> ToolUse {
    ToolUse::new("1", "web_fetch", json!({})).effect(Effect::Read).claims([Claim::url(url)])
}

fn connect(host: &str) -> ToolUse {
    bash(Claim::new(Kind::Host, host).beyond(true))
}
