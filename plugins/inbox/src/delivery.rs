//! Puts letters into a turn. One leaves its mailbox only once it is in the log.

use harness_sdk::prelude::*;
use harness_seams::agent::{AgentRequest, AgentTurn, Outcome, PreStep, Step, Turn, TurnStopping};
use harness_seams::inbox::{Kind, Letter};

use crate::mailbox::Mailbox;
use crate::office::{Address, Office};

/// Outside the policies, so that they see a letter as they see a prompt.
const OUTER: i32 = -3000;
/// Nothing may fail between the logging of a step's messages and the news of that.
const OUTERMOST: i32 = i32::MIN;

pub fn listen(cx: &Context, office: &Arc<Office>) -> Result<()> {
    let own = office.clone();
    cx.wrap(OUTER, move |cx, turn, next| attend(own.clone(), cx, turn, next))?;
    let own = office.clone();
    cx.wrap(OUTER, move |cx: Context, mut step: Step, next: Next<PreStep>| {
        let letters = own.in_turn(&cx, |mailbox| mailbox.hand_out(usize::MAX));
        // What plugins said between turns came before the prompt.
        let is_earlier = |letter: &Letter| step.step == 1 && letter.kind != Kind::Steering;
        let (earlier, later): (Vec<_>, Vec<_>) = letters.into_iter().partition(is_earlier);
        step.messages.splice(..0, earlier.into_iter().map(Letter::stamped));
        step.messages.extend(later.into_iter().map(Letter::stamped));
        next.run(&step)
    })?;
    let own = office.clone();
    cx.wrap(OUTERMOST, move |cx: Context, header, next: Next<AgentRequest>| {
        own.in_turn(&cx, Mailbox::confirm);
        next.run(&header)
    })?;
    let own = office.clone();
    cx.answer::<TurnStopping, _>(OUTER, move |cx, _| {
        let first = own.in_turn(&cx, |mailbox| {
            let is_owed =
                mailbox.waiting().any(|it| matches!(it.kind, Kind::Steering | Kind::News));
            // The rest follow in the step that this one causes.
            mailbox.hand_out(is_owed.into()).pop()
        });
        std::future::ready(Ok(first.map(Letter::stamped)))
    })?;
    Ok(())
}

async fn attend(
    office: Arc<Office>,
    cx: Context,
    turn: Turn,
    next: Next<AgentTurn>,
) -> Result<Outcome> {
    let Ok(address) = Address::of(&cx) else { return next.run(&turn).await };
    let (cx, canceller) = cx.cancellable()?;
    let is_only = office.with(&address, |mailbox| {
        let is_only = mailbox.turn.is_none();
        mailbox.turn.get_or_insert(canceller);
        is_only
    });
    let _attending = is_only.then(|| Attending { office, address });
    next.run_in(&cx, &turn).await
}

/// Ends the turn for its mailbox, even if the turn is dropped.
struct Attending {
    office: Arc<Office>,
    address: Address,
}

impl Drop for Attending {
    fn drop(&mut self) {
        self.office.with(&self.address, Mailbox::end_turn);
    }
}
