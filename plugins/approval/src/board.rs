//! The approvals that wait, and who attends. Whoever takes one off the board, under its one lock,
//! has ended it; that is all that settles a race.

use std::collections::{HashMap, HashSet, VecDeque};

use futures::channel::oneshot;
use harness_sdk::prelude::*;
use harness_seams::approval::{Choice, Pending, Receipt, Submission};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::view::{Origin, View};

/// How many endings are kept, to tell a late decision from a wrong id.
const MAX_ENDED: usize = 1024;

/// What is fixed about one approval.
pub struct Asked {
    /// The asker's context.
    pub cx: Context,
    pub origin: Origin,
    pub pending: Pending,
    pub covered: Option<Handler<(), bool>>,
}

pub enum Ending {
    Chosen {
        submission: Submission,
        user: String,
        /// Absent if the decision was made on this approval's twin.
        receipt: Option<oneshot::Sender<Result<Receipt>>>,
    },
    /// A rule that was added meanwhile allows the call.
    Covered,
    Unattended,
    Abandoned,
}

#[derive(Default)]
pub struct Board {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    waiting: Vec<(Arc<Asked>, oneshot::Sender<Ending>)>,
    ended: VecDeque<(String, Origin, &'static str)>,
    /// The ids whose last move is not logged yet.
    live: HashSet<String>,
    attendants: HashMap<u64, View>,
    attendants_ever: u64,
    /// How many decisions have added rules.
    additions: u64,
}

impl Board {
    pub fn set_live(&self, id: &str, is_live: bool) {
        let live = &mut self.state.lock().live;
        if is_live {
            live.insert(id.into())
        } else {
            live.remove(id)
        };
    }

    pub fn live(&self) -> HashSet<String> {
        self.state.lock().live.clone()
    }

    /// Shows an approval to its attendants, unless rules were added that it was not checked
    /// against: then the error is the count to come back with.
    pub fn post(&self, asked: &Arc<Asked>, checked: u64) -> Result<oneshot::Receiver<Ending>, u64> {
        let mut state = self.state.lock();
        if state.additions != checked {
            return Err(state.additions);
        }
        let (sender, ending) = oneshot::channel();
        state.waiting.push((asked.clone(), sender));
        if state.is_attended(asked) {
            self.changed.send_replace(());
        } else {
            state.end(&asked.pending.id, Ending::Unattended);
        }
        Ok(ending)
    }

    /// Does nothing if it has ended already.
    pub fn end(&self, id: &str, ending: Ending) {
        self.state.lock().end(id, ending);
        self.changed.send_replace(());
    }

    /// Notes that `by` added rules, and gives the approvals that those may cover.
    pub fn rules_added(&self, by: &Origin) -> Vec<Arc<Asked>> {
        let mut state = self.state.lock();
        state.additions += 1;
        state.asked().filter(|asked| asked.origin.is_same_person(by)).cloned().collect()
    }

    pub fn pending(&self, view: &View) -> Vec<Pending> {
        let state = self.state.lock();
        let seen = state.asked().filter(|asked| view.sees(&asked.origin));
        seen.map(|asked| asked.pending.clone()).collect()
    }

    pub fn decide(
        &self,
        view: &View,
        submission: Submission,
    ) -> Result<oneshot::Receiver<Result<Receipt>>> {
        let mut state = self.state.lock();
        let id = &submission.id;
        let asked = state.asked().find(|asked| asked.pending.id == *id && view.sees(&asked.origin));
        let Some(asked) = asked.cloned() else { return Err(state.too_late(view, id)) };
        let adds_rules = matches!(submission.choice, Choice::Session | Choice::Always);
        if adds_rules && asked.pending.rules.is_empty() {
            return Err(Error::new(code::INVALID, "no rule could stand for this call")
                .remedy("answer `once` or `deny`"));
        }
        let (sender, receipt) = oneshot::channel();
        let chosen =
            |receipt| Ending::Chosen { submission: submission.clone(), user: view.user(), receipt };
        let counted = state.end(id, chosen(Some(sender)));
        if counted {
            for twin in state.ids(|other| is_twin(&asked.pending, &other.pending)) {
                state.end(&twin, chosen(None));
            }
        }
        self.changed.send_replace(());
        if counted { Ok(receipt) } else { Err(state.too_late(view, id)) }
    }

    pub fn attend(self: &Arc<Self>, view: View) -> Attendant {
        let mut state = self.state.lock();
        state.attendants_ever += 1;
        let key = state.attendants_ever;
        state.attendants.insert(key, view.clone());
        Attendant { board: self.clone(), key, view, changes: self.changed.subscribe(), shown: None }
    }
}

impl State {
    fn asked(&self) -> impl Iterator<Item = &Arc<Asked>> {
        self.waiting.iter().map(|(asked, _)| asked)
    }

    fn ids(&self, wanted: impl Fn(&Asked) -> bool) -> Vec<String> {
        self.asked().filter(|asked| wanted(asked)).map(|asked| asked.pending.id.clone()).collect()
    }

    fn is_attended(&self, asked: &Asked) -> bool {
        self.attendants.values().any(|view| view.sees(&asked.origin))
    }

    /// Whether `ending` is what ended it.
    fn end(&mut self, id: &str, ending: Ending) -> bool {
        let Some(at) = self.asked().position(|asked| asked.pending.id == id) else { return false };
        let (asked, sender) = self.waiting.remove(at);
        // A cancel counts from its signal, not from when the asker's task wakes.
        let is_cancelled = asked.cx.is_cancelled();
        let ending = if is_cancelled { Ending::Abandoned } else { ending };
        let word = match &ending {
            Ending::Chosen { submission, .. } if submission.choice == Choice::Deny => "denied",
            Ending::Chosen { .. } | Ending::Covered => "approved",
            Ending::Unattended => "denied",
            Ending::Abandoned => "abandoned",
        };
        if self.ended.len() == MAX_ENDED {
            self.ended.pop_front();
        }
        self.ended.push_back((id.into(), asked.origin.clone(), word));
        let _ = sender.send(ending);
        !is_cancelled
    }

    fn too_late(&self, view: &View, id: &str) -> Error {
        match self.ended.iter().find(|(ended, origin, _)| ended == id && view.sees(origin)) {
            Some((.., word)) => {
                let message =
                    format!("this answer changes nothing: the approval was {word} already");
                Error::new(code::CONFLICT, message).details(json!({ "state": word }))
            }
            None => Error::new(code::NOT_FOUND, format!("no approval `{id:.80}` is waiting")),
        }
    }
}

/// One command that opens many connections to a new host asks once.
fn is_twin(one: &Pending, other: &Pending) -> bool {
    one.running && other.running && one.session == other.session && one.call == other.call
}

/// Someone to ask, until this is dropped.
pub struct Attendant {
    board: Arc<Board>,
    key: u64,
    view: View,
    changes: watch::Receiver<()>,
    shown: Option<Vec<String>>,
}

impl Attendant {
    /// What waits, once that is not what was last shown. Nothing queues up for a slow reader.
    pub async fn next(&mut self) -> Option<Vec<Pending>> {
        loop {
            let pending = self.board.pending(&self.view);
            let ids = Some(pending.iter().map(|each| each.id.clone()).collect());
            if ids != self.shown {
                self.shown = ids;
                return Some(pending);
            }
            self.changes.changed().await.ok()?;
        }
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        let mut state = self.board.state.lock();
        state.attendants.remove(&self.key);
        for id in state.ids(|asked| !state.is_attended(asked)) {
            state.end(&id, Ending::Unattended);
        }
    }
}
