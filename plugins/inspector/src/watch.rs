//! What one turn has tried so far.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use harness_sdk::prelude::*;
use harness_seams::agent::{Answered, LIMIT};
use harness_seams::session::events::Reflection;
use harness_seams::tools::{Effect, Status};

use crate::{Config, hints};

const REPEATED: &str = "repeated";
const FAILING: &str = "failing";
const REMINDER_AT: u32 = 3;
const WARNING_AT: u32 = 5;
/// Steps in a row in which every call fails.
const FAILING_AT: u32 = 4;
const MOST_HINTS_A_STEP: usize = 3;

pub struct Watch {
    pub turn: u64,
    pub used: Instant,
    /// Every call of the turn with its result, as a hash.
    seen: HashSet<u64>,
    /// In how many steps each has come since the last change.
    repeats: HashMap<u64, u32>,
    failing_steps: u32,
    /// A hint is given once.
    given: HashSet<String>,
}

pub fn is_stuck(reflection: &Reflection) -> bool {
    [REPEATED, FAILING].contains(&reflection.cause.as_str())
}

impl Watch {
    pub fn new(turn: u64) -> Self {
        let (seen, repeats, given) = Default::default();
        Self { turn, used: Instant::now(), seen, repeats, failing_steps: 0, given }
    }

    /// Fails if the turn is to end.
    pub fn look(&mut self, config: &Config, calls: &[Answered]) -> Result<Vec<Reflection>> {
        self.used = Instant::now();
        let (mut reflections, mut in_step) = (Vec::new(), HashSet::new());
        for call in calls.iter().filter(|call| call.details["waiting"] != true) {
            let print = fingerprint(call);
            if !in_step.insert(print) {
                continue;
            }
            // After a change, it makes sense to look at the same things again.
            if self.seen.insert(print) && call.effect != Effect::Read && call.status == Status::Ok {
                self.repeats.clear();
            }
            let times = *self.repeats.entry(print).and_modify(|times| *times += 1).or_insert(1);
            let found = match repeated(config, call, times)? {
                Some(hint) => Some((REPEATED, hint)),
                None => {
                    hints::after(config, call).filter(|(_, hint)| self.given.insert(hint.clone()))
                }
            };
            reflections
                .extend(found.map(|(cause, hint)| Reflection::new(&call.call.id, cause, hint)));
        }
        let has_failed = |call: &Answered| matches!(call.status, Status::Error | Status::Invalid);
        self.failing_steps = if calls.iter().all(has_failed) { self.failing_steps + 1 } else { 0 };
        if let Some(last) = calls.last()
            && config.hints
            && self.failing_steps == FAILING_AT
            && self.repeats.get(&fingerprint(last)).is_none_or(|times| *times < REMINDER_AT)
        {
            let hint = format!(
                "every call of your last {FAILING_AT} steps failed. Work out what their errors have in \
                 common, and check that assumption with one small call before you go on."
            );
            reflections.push(Reflection::new(&last.call.id, FAILING, hint));
        }
        reflections.sort_by_key(|reflection| !is_stuck(reflection));
        reflections.truncate(MOST_HINTS_A_STEP);
        Ok(reflections)
    }
}

fn repeated(config: &Config, call: &Answered, times: u32) -> Result<Option<String>> {
    let what = format!(
        "`{:.64}` has given the same result for the same arguments {times} times",
        call.call.name
    );
    Ok(match times {
        _ if times == config.max_repeats.max(2) && config.max_repeats > 0 => {
            return Err(Error::new(LIMIT, format!("stopped in a loop: {what}"))
                .remedy("say what to do instead, or raise `inspector.max_repeats`"));
        }
        REMINDER_AT => Some(format!(
            "{what}. Use the result that you have, or change the arguments or the tool."
        )),
        WARNING_AT => {
            let end = match config.max_repeats {
                0 => String::new(),
                most => format!(" At {most} the turn is ended."),
            };
            Some(format!(
                "{what}. Do not make this call again. Take another approach, or say what blocks you.{end}"
            ))
        }
        _ => None,
    })
}

/// The order of the keys and the spaces in the arguments play no part.
fn fingerprint(answered: &Answered) -> u64 {
    let mut arguments: Value = serde_json::from_str(&answered.call.arguments).unwrap_or_default();
    arguments.sort_all_objects();
    // A child's report ends in a line with its id, which is new each time.
    let last_line = answered.text.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    let has_id = answered.details.get("subagent").is_some();
    let parts = (
        &answered.call.name,
        arguments.to_string(),
        if has_id { &answered.text[..last_line] } else { &*answered.text },
    );
    BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
}
