//! The words of an approval.

use harness_seams::approval::{Pending, Receipt};
use harness_seams::claim::Kind;
use harness_seams::tools::ToolUse;

/// The verb of a script among [`touches`].
pub const RUNS: &str = "runs";

/// Who asks. `session` is the front end's own.
pub fn heading(pending: &Pending, session: &str) -> String {
    let whose = if pending.session == session { "" } else { "a subagent's " };
    let needs = if pending.running { "is running, and needs more" } else { "needs approval" };
    let ToolUse { name, full_name, .. } = &pending.call;
    format!("{whose}{} {needs}", if full_name.is_empty() { name } else { full_name })
}

/// What the call would really touch, as verbs and targets, unless its subject says just that.
pub fn touches(call: &ToolUse) -> impl Iterator<Item = (&'static str, &str)> {
    call.claims.iter().filter_map(|claim| {
        let verb = match claim.kind {
            Kind::Command | Kind::Url if call.subject_text() == Some(&claim.target) => {
                return None;
            }
            Kind::Command => RUNS,
            Kind::Read => "reads",
            Kind::Write => "changes",
            Kind::Url => "fetches",
            Kind::Host => "connects to",
            Kind::Port => "opens port",
            _ => "touches",
        };
        Some((verb, claim.target.as_str()))
    })
}

/// What became of the rules that an answer was to add.
pub fn confirm(receipt: &Receipt) -> String {
    if let Some(error) = &receipt.error {
        return format!("warning: allowed only this once, since no rule was added: {error}\n");
    }
    let place = match receipt.place.as_str() {
        "" => "for this session".into(),
        place => format!("from now on, saved in {place}"),
    };
    receipt.rules.iter().map(|rule| format!("  allowed {place}: {}\n", one_line(rule))).collect()
}

/// A file's name may have a line break too.
pub fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}
