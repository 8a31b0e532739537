//! An answer as a decoder leaves it, and the checks that its calls pass on every wire.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::llm::{Completion, Event, Route, Stop, Usage};
use harness_seams::message::{Defect, Message, Origin, Part, Role, Text, ToolCall};

use crate::Fragments;

/// The most that an answer, or one event of it, may hold.
pub(crate) const MAX_BYTES: usize = 32 << 20;
/// The most tool calls in an answer.
pub const MAX_CALLS: usize = 1024;

/// The text and reasoning of an answer that is under way.
#[derive(Default)]
pub struct Live {
    /// The text.
    pub text: Fragments,
    /// The reasoning.
    pub reasoning: Fragments,
}

/// Why the model stopped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    /// It finished.
    #[default]
    End,
    /// It reached its output limit.
    Length,
    /// It reached the end of its window.
    Window,
    /// It declined, in its own words.
    Refusal,
    /// The provider's filter stopped it.
    Filter,
    /// It goes on if the answer so far is sent back.
    Pause,
}

/// A finished answer.
#[derive(Default)]
pub struct Answer {
    /// Its parts. A call has its id and arguments as they came, however faulty.
    pub parts: Vec<Part>,
    /// What must go back with the message.
    pub opaque: Value,
    /// Why the model stopped.
    pub ending: Ending,
    /// What it cost, if the provider said.
    pub usage: Option<Usage>,
}

impl Live {
    /// The reasoning and text that came since the last time.
    pub(crate) fn fresh(&mut self) -> impl Iterator<Item = Event> + use<> {
        let reasoning = self.reasoning.fresh().map(|more| Event::Reasoning(Text::new(more)));
        reasoning.into_iter().chain(self.text.fresh().map(|more| Event::Text(Text::new(more))))
    }
}

impl Ending {
    pub(crate) fn stop(self) -> Stop {
        match self {
            Self::End => Stop::End,
            Self::Length | Self::Window | Self::Pause => Stop::Length,
            Self::Refusal | Self::Filter => Stop::Refusal,
        }
    }

    /// Why the last call is not to be run.
    fn cut(self) -> Option<&'static str> {
        match self {
            Self::Length => Some("the answer reached the output limit"),
            Self::Filter => Some("the provider's filter stopped the answer"),
            _ => None,
        }
    }
}

impl Answer {
    /// Checks its calls and signs it, for an adapter that has no [`Dialect`](crate::Dialect).
    pub fn complete(mut self, route: &Route, is_taken: impl Fn(&str) -> bool) -> Completion {
        self.check_calls(is_taken);
        let origin = Origin::new(&route.provider, &route.model);
        let message = Message::new(Role::Assistant, self.parts).origin(origin).opaque(self.opaque);
        Completion::new(message, self.ending.stop()).usage(self.usage)
    }

    /// Gives the calls ids that neither each other nor `is_taken` has, and marks their defects.
    pub(crate) fn check_calls(&mut self, is_taken: impl Fn(&str) -> bool) {
        let last = self.parts.iter().rposition(|part| matches!(part, Part::ToolCall(_)));
        let mut ids = HashSet::new();
        for (position, part) in self.parts.iter_mut().enumerate() {
            let Part::ToolCall(call) = part else { continue };
            while call.id.is_empty() || is_taken(&call.id) || !ids.insert(call.id.clone()) {
                let random = std::iter::repeat_with(fastrand::alphanumeric).take(24);
                call.id = "call_".chars().chain(random).collect();
            }
            check_arguments(call, self.ending.cut().filter(|_| Some(position) == last));
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.ending == Ending::Pause
            && !self.parts.iter().any(|part| matches!(part, Part::ToolCall(_)))
    }

    /// Puts the start of the answer, from before a pause, in front of it.
    pub(crate) fn follow(&mut self, start: Self) {
        self.parts.splice(..0, start.parts);
        if let Some(usage) = start.usage {
            *self.usage.get_or_insert_default() += usage;
        }
    }
}

fn check_arguments(call: &mut ToolCall, cut: Option<&str>) {
    let received = std::mem::replace(&mut call.arguments, "{}".into());
    let (reason, cut) = match (cut, serde_json::from_str::<Value>(&received)) {
        (Some(reason), _) => (reason.to_owned(), true),
        _ if call.defect.is_some() || received.trim().is_empty() => return,
        (_, Ok(Value::Object(_))) => return call.arguments = received,
        (_, Ok(_)) => ("they are not a JSON object".into(), false),
        (_, Err(error)) if error.is_eof() => ("the JSON stops before its end".into(), true),
        (_, Err(error)) => (error.to_string(), false),
    };
    call.defect = Some(Defect::new(received, reason).cut(cut));
}
