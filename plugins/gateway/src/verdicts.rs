//! What the policy has said, so that it is asked once.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use harness_address::Host;
use parking_lot::Mutex;

/// After so many, a command is scanning, and nobody is asked about its next host.
const MAX_REFUSALS: usize = 256;
const MAX_SENTENCES: usize = 10;

type Ask = Box<dyn Fn(&str, u16) -> Result<(), String> + Send + Sync>;
/// Empty while the policy is being asked.
type Verdict = Arc<OnceLock<Result<(), String>>>;

pub(crate) struct Verdicts {
    ask: Ask,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: HashMap<(Host, u16), Verdict>,
    refusals: Vec<String>,
}

impl Verdicts {
    pub fn new(ask: Ask) -> Self {
        Self { ask, state: Mutex::default() }
    }

    /// Whether `host` may be reached; `name` is what led to it, if it was looked up. The error is
    /// a sentence.
    pub fn check(&self, host: &Host, port: u16, name: Option<&Host>) -> Result<(), String> {
        let verdict = {
            let (mut state, key) = (self.state.lock(), (host.clone(), port));
            if state.refusals.len() >= MAX_REFUSALS && !state.known.contains_key(&key) {
                return Err("The command has tried too many hosts that were refused.".into());
            }
            state.known.entry(key).or_default().clone()
        };
        let ask = || {
            let asked = catch_unwind(AssertUnwindSafe(|| (self.ask)(&host.to_string(), port)));
            asked.unwrap_or_else(|_| Err("the policy failed".into())).map_err(|reason| {
                let origin = name.map(|name| format!(", the address of {name},"));
                let (origin, reason) = (origin.unwrap_or_default(), reason.trim_end_matches('.'));
                let sentence =
                    format!("A connection to {host}:{port}{origin} was refused: {reason}.");
                self.state.lock().refusals.push(sentence.clone());
                sentence
            })
        };
        verdict.get_or_init(ask).clone()
    }

    pub fn take_refusals(&self) -> Vec<String> {
        let mut state = self.state.lock();
        state.known.retain(|_, verdict| !matches!(verdict.get(), Some(Err(_))));
        let mut sentences = std::mem::take(&mut state.refusals);
        if sentences.len() > MAX_SENTENCES + 1 {
            let rest = sentences.drain(MAX_SENTENCES..).count();
            sentences.push(format!("Connections to {rest} more hosts were refused."));
        }
        sentences
    }
}
