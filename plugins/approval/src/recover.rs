//! Closes the approvals that an earlier process left open.

use harness_sdk::prelude::*;
use harness_seams::session::events::{
    ApprovalAbandoned, ApprovalDecided, ApprovalRequested, ApprovalResolved,
};
use harness_seams::session::{Append, Event, EventData, NewEvent, Read, Session};
use harness_seams::tools::Status;

use crate::board::Board;

const TYPES: [&str; 4] = [
    ApprovalRequested::TYPE,
    ApprovalDecided::TYPE,
    ApprovalAbandoned::TYPE,
    ApprovalResolved::TYPE,
];

pub async fn close_open(session: &Session, board: &Board, after: u64) -> Result<()> {
    // Ours are those that are live before the read or after it: either may look open.
    let mut ours = board.live();
    let mut batches = session.read(Read::new().after(after).types(TYPES.map(Into::into))).await?;
    // Each with whether it was approved.
    let mut open: Vec<(String, bool)> = Vec::new();
    while let Some(lines) = batches.try_next().await? {
        for event in lines.iter().filter_map(|line| line.parse::<Event>().ok()) {
            if let Some(requested) = event.get::<ApprovalRequested>() {
                open.extend((!requested.call.is_empty()).then_some((requested.id, false)));
            } else if let Some(at) = open.iter().position(|(id, _)| event.data["id"] == *id) {
                match event.get::<ApprovalDecided>() {
                    Some(decided) if decided.approved => open[at].1 = true,
                    _ => drop(open.remove(at)),
                }
            }
        }
    }
    ours.extend(board.live());
    let closing = open.into_iter().filter(|(id, _)| !ours.contains(id)).map(|(id, approved)| {
        if approved {
            NewEvent::of(&ApprovalResolved::new(id, Status::Interrupted))
        } else {
            NewEvent::of(&ApprovalAbandoned::new(id, "the process ended"))
        }
    });
    session.append(Append::new(closing.collect::<Result<Vec<_>>>()?)).await.map(drop)
}
