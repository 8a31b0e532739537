//! What to try after one result. It is chosen by the result's status and details, and never by its
//! words, which a stranger may have written.

use harness_seams::agent::Answered;
use harness_seams::tools::{Effect, Status};

use crate::Config;

const NOT_EXECUTABLE: i64 = 126;
const NOT_FOUND: i64 = 127;

/// The cause, and the hint.
pub fn after(config: &Config, answered: &Answered) -> Option<(&'static str, String)> {
    let (name, details) = (&answered.call.name, &answered.details);
    let is_weak = details["relevance"].as_f64().is_some_and(|best| best < config.min_relevance);
    let (cause, what, advice) = match answered.status {
        _ if !config.hints => return None,
        Status::Error if answered.effect != Effect::Delegate => {
            ("error", "failed", after_error(answered)?)
        }
        Status::Ok if details["empty"] == true => (
            "empty",
            "found nothing",
            "That does not show that there is nothing. Try fewer or other words, or a wider place.",
        ),
        Status::Ok if is_weak => (
            "low_relevance",
            "found only weak matches",
            "Don't build on them. Ask in other words, ask for one thing at a time, or look elsewhere.",
        ),
        // A refusal, a bad call and a child say what to do themselves.
        _ => return None,
    };
    Some((cause, format!("`{name}` {what}. {advice}")))
}

fn after_error(Answered { details, .. }: &Answered) -> Option<&'static str> {
    Some(match details["exit_code"].as_i64() {
        _ if details["stopped"] == "timeout" => {
            "It may have waited for input. Run less of it, or run it in the background."
        }
        Some(NOT_FOUND) => {
            "A program is missing. Find out what this project uses before you install any."
        }
        Some(NOT_EXECUTABLE) => "A file can't be run as it is. Give it to its interpreter.",
        // A test that fails is an answer, and no mistake.
        _ if details.get("exit_code").is_some() => return None,
        _ => {
            "Before you try it again, check what the call assumes, such as a name or a path, and mend that."
        }
    })
}
