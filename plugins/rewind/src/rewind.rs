//! One rewind: where it leads, what it would do, and doing it.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Restore, Restored, Stretch};
use harness_seams::scope::WORLD;
use harness_seams::session::{Append, NewEvent, Session};

use crate::events::{Before, Begin, End, Part};
use crate::timeline::{Record, Timeline, Turn, by_folder};
use crate::{Config, PATCH_BYTES, fs_in, report};

/// Where the person wants to go.
#[derive(Clone, Copy)]
pub enum Goal {
    LastTurn,
    Turn(u64),
    Undo,
}

pub struct Rewind<'a> {
    /// It goes back to just before this event.
    to: u64,
    /// The turn that begins there. `None` if a rewind does, and so is undone.
    pub turn: Option<&'a Turn>,
    pub part: Part,
    pub force: bool,
    /// How many turns have begun since.
    pub turns: usize,
    /// The changes to files since, unless those are to stay.
    pub records: &'a [Record],
    /// The note of the rewind that it undoes, if no turn has followed that.
    unread: &'a str,
}

/// What was done, or would be, in each folder.
pub type Effects = BTreeMap<String, Restored>;

impl<'a> Rewind<'a> {
    pub fn new(timeline: &'a Timeline, goal: Goal, part: Part, force: bool) -> Result<Self> {
        let (to, turn, part) = match goal {
            Goal::Undo => {
                let last = timeline.rewinds.last();
                let last = last.ok_or_else(|| Error::config("there is no rewind to undo"))?;
                (last.seq, None, last.part)
            }
            Goal::LastTurn => {
                let turn = timeline.last_turn(part);
                let turn = turn.ok_or_else(|| Error::config("there is no turn left to rewind"))?;
                (turn.seq, Some(turn), part)
            }
            Goal::Turn(number) => {
                let turn = timeline.turns.iter().find(|turn| turn.number == number);
                let turn = turn.ok_or_else(|| {
                    let last = timeline.turns.last().map_or(0, |turn| turn.number);
                    Error::config(format!("there is no turn {number}; the last is {last}"))
                })?;
                (turn.seq, Some(turn), part)
            }
        };
        let turns = timeline.turns.iter().filter(|turn| turn.seq >= to).count();
        if turn.is_none() && turns > 0 && !force {
            return Err(Error::config("the session has gone on since the last rewind")
                .remedy("undo it by force, which takes the later turns back too"));
        }
        let records = if part.has_files() { timeline.since(to) } else { &[] };
        let undone = timeline.rewinds.last().filter(|_| turns == 0);
        let unread = undone.map_or("", |rewound| &rewound.note);
        Ok(Self { to, turn, part, force, turns, records, unread })
    }

    /// Changes nothing. It fails wherever [`Rewind::apply`] would fail at once.
    pub async fn preview(&self, cx: &Context, config: &Config) -> Result<Effects> {
        self.restore(cx, config, true).await
    }

    /// Preview it first. It needs the session's writer in the scope.
    pub async fn apply(&self, cx: &Context, config: &Config) -> Result<Effects> {
        // Logged first, so that whatever it overwrites can be found again after a crash.
        let mut before = Before { world: world(cx), ..Before::default() };
        for (folder, stretches) in self.stretches(cx)? {
            let ids = stretches.into_iter().flat_map(|it| [Some(it.before), it.after]).flatten();
            let request = config.later_limits().covering(Vec::from_iter(ids));
            let snapshot = fs_in(cx, &folder)?.snapshot(request).await?;
            before.snapshots.insert(folder, snapshot.id);
        }
        let session = cx.service::<Session>();
        let begin = NewEvent::of(&Begin { to: self.to, part: self.part, before })?;
        session.append(Append::new([begin]).sync(true)).await?;

        let effects = self.restore(cx, config, false).await.map_err(|error| {
            error.context("the rewind stopped midway; repeat it, or undo it by force")
        })?;
        let restores = self.part.has_conversation();
        let is_whole = effects.values().all(|it| it.skipped.is_empty() && it.failed.is_empty());
        let undos =
            effects.iter().filter_map(|(folder, it)| Some((folder.clone(), it.undo.clone()?)));
        let end = End {
            summary: report::summary(self),
            stretches: undos.collect(),
            note: if restores { String::new() } else { report::note(cx, self, &effects) },
            withdraws: if is_whole { self.unread.into() } else { String::new() },
        };
        let end = NewEvent::of(&end)?.restores(restores.then(|| self.to.saturating_sub(1)));
        session.append(Append::new([end]).sync(true)).await?;
        Ok(effects)
    }

    fn stretches(&self, cx: &Context) -> Result<BTreeMap<String, Vec<Stretch>>> {
        by_folder(self.records, world(cx).as_ref())
    }

    async fn restore(&self, cx: &Context, config: &Config, dry_run: bool) -> Result<Effects> {
        let mut effects = Effects::new();
        for (folder, stretches) in self.stretches(cx)? {
            let request = Restore::new(stretches).limits(config.later_limits()).force(self.force);
            let request =
                request.dry_run(dry_run).patch_bytes(if dry_run { PATCH_BYTES } else { 0 });
            let restored = fs_in(cx, &folder)?.restore(request).await.map_err(|error| {
                let mut remedy =
                    error.remedy.clone().map(|first| first + "; or ").unwrap_or_default();
                if error.is(code::INVALID) {
                    remedy +=
                        &format!("raise `max_files` or `max_bytes` in row `{}`; or ", cx.row());
                }
                let error = error.context(format_args!("cannot rewind the files in {folder}"));
                error.remedy(remedy + "rewind only the conversation, or less far")
            })?;
            effects.insert(folder, restored);
        }
        Ok(effects)
    }
}

fn world(cx: &Context) -> Option<String> {
    cx.label(WORLD)
}
