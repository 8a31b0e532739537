//! Finds what differs between the files and the running rows, and whether that is news.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use harness_sdk::host::{Change, Fate, Reload};
use harness_sdk::{Error, Result, code};

use super::transition::Transition;
use super::{Shared, Sources};
use crate::assembly::Form;
use crate::{Assembly, Part, State, room_for_library};

/// How long a row gets to finish what the last piece of work left it.
const SETTLING: Duration = Duration::from_secs(1);

type Forms = Vec<(String, Form)>;

pub struct Live {
    first: Assembly,
    only: Option<String>,
    running: Vec<Arc<Part>>,
    /// The rows that ran, should still, and don't.
    lost: Vec<(String, Error)>,
    /// Absent until the first reload, so that a boot does not pay for it.
    last: Option<Attempt>,
}

/// What a reload was faced with. The same again would end the same way.
struct Attempt {
    wanted: Forms,
    /// The rows that still differed afterwards.
    unsettled: Vec<String>,
    /// Those of them that were not to be touched.
    held: Vec<String>,
    refusal: Option<Error>,
}

impl Live {
    pub fn new(first: Assembly, only: Option<&str>, running: Vec<Arc<Part>>) -> Self {
        Self { first, only: only.map(Into::into), running, lost: Vec::new(), last: None }
    }

    pub async fn reload(&mut self, shared: &Arc<Shared>, request: Reload) -> Result<Vec<Change>> {
        let last = match self.last.take() {
            Some(last) => last,
            None => {
                let wanted = forms(self.first.chosen(self.only.as_deref())?);
                Attempt { wanted, unsettled: Vec::new(), held: Vec::new(), refusal: None }
            }
        };
        let last = &*self.last.insert(last);
        if request.whole_profile {
            self.only = None;
        }
        let composing = {
            let (shared, first) = (shared.clone(), self.first.clone());
            let (only, running) = (self.only.clone(), self.running.clone());
            move || compose(&shared, &first, &running, only.as_deref())
        };
        let (assembly, chosen, wanted) = shared.tokio.spawn_blocking(composing).await??;
        let mut keep = request.keep;
        keep.extend(shared.pinned.lock().iter().cloned());
        if wanted == last.wanted {
            let held = held(shared, &last.unsettled, &keep, Duration::ZERO).await;
            if last.held.iter().all(|id| held.iter().any(|(row, _)| row == id)) {
                return last.refusal.clone().map_or(Ok(Vec::new()), Err);
            }
        }

        let differing = self.differing(&wanted);
        let held = held(shared, &differing, &keep, SETTLING).await;
        let held_ids = held.iter().map(|(id, _)| id.clone()).collect();
        let before = self.running.clone();
        let transition = Transition::new(shared, &assembly, &mut self.running, keep);
        let mut outcome = match transition {
            Ok(transition) => transition.run(&chosen, &differing, held).await,
            Err(error) => Err(error),
        };
        self.count_losses(shared, &before, &chosen).await;
        if let Ok(changes) = &mut outcome {
            changes.retain(|change| self.lost.iter().all(|(id, _)| *id != change.row));
            let lost =
                |(id, error): &(String, Error)| Change::new(id, Fate::Lost).error(error.clone());
            changes.extend(self.lost.iter().map(lost));
        }
        let (unsettled, refusal) = (self.differing(&wanted), outcome.as_ref().err().cloned());
        self.last = Some(Attempt { wanted, unsettled, held: held_ids, refusal });
        outcome
    }

    /// A boot would not go on without such a row, so the kernel is halted while there is one.
    async fn count_losses(&mut self, shared: &Shared, before: &[Arc<Part>], chosen: &[Arc<Part>]) {
        let earlier = std::mem::take(&mut self.lost);
        let has_run = |id: &String| {
            before.iter().any(|part| part.spec.id == *id) || earlier.iter().any(|it| it.0 == *id)
        };
        for spec in chosen.iter().map(|part| &part.spec).filter(|spec| has_run(&spec.id)) {
            let error = match shared.kernel.state(&spec.id).await {
                Some(State::Waiting) => Error::failed("a service that it needs has gone"),
                Some(State::Failed(error)) => {
                    // So that the next change starts it again.
                    self.running.retain(|part| part.spec.id != spec.id);
                    error
                }
                _ => continue,
            };
            self.lost.extend(spec.optional.is_none().then(|| (spec.id.clone(), error)));
        }
        shared.kernel.halt(self.lost.first().map(|(id, error)| {
            Error::new(code::UNAVAILABLE, format!("row `{id}` is down: {}", error.message))
                .remedy("mend it, or disable it; nothing runs without it until then")
        }));
    }

    /// The ids of the rows that are changed, new or gone.
    fn differing(&self, wanted: &Forms) -> Vec<String> {
        let running = forms(&self.running);
        let changed_or_new = wanted.iter().filter(|row| !running.contains(row));
        let gone = running.iter().filter(|(id, _)| !wanted.iter().any(|(other, _)| other == id));
        changed_or_new.chain(gone).map(|(id, _)| id.clone()).collect()
    }
}

/// Loads only the plugins whose code it has not seen before. That may start a process.
fn compose(
    shared: &Shared,
    first: &Assembly,
    running: &[Arc<Part>],
    only: Option<&str>,
) -> Result<(Assembly, Vec<Arc<Part>>, Forms)> {
    let assembly = {
        let Sources { recipe, assembly: latest } = &mut *shared.sources.lock();
        let assembly = recipe.assemble(first)?;
        assembly.fault.clone().map_or(Ok(()), Err)?;
        assembly.enabled().for_each(|part| part.inherit(running.iter().chain(&latest.parts)));
        latest.clone_from(&assembly);
        assembly
    };
    let new: Vec<_> = assembly.enabled().filter(|part| part.would_load_library()).collect();
    if !new.is_empty()
        && let Err(error) = room_for_library()
    {
        new.iter().for_each(|part| part.refuse(&error));
    }
    let chosen: Vec<_> = assembly.chosen(only)?.into_iter().cloned().collect();
    let wanted = forms(&chosen);
    Ok((assembly, chosen, wanted))
}

fn forms<'a>(parts: impl IntoIterator<Item = &'a Arc<Part>>) -> Forms {
    parts.into_iter().map(|part| (part.spec.id.clone(), part.form())).collect()
}

/// Those of `ids` that must stay as they are for now, each with the reason.
async fn held(
    shared: &Shared,
    ids: &[String],
    keep: &[String],
    patience: Duration,
) -> Vec<(String, Error)> {
    let reasons = ids.iter().map(async |id| {
        let reason = if keep.contains(id) && shared.kernel.state(id).await.is_some() {
            Error::new(code::CONFLICT, "it serves the running command")
                .remedy("restart to apply the change")
        } else if shared.kernel.is_busy(id, patience).await {
            Error::new(
                code::CONFLICT,
                "it is still at work, perhaps on something in the background",
            )
            .remedy("the change applies once that has ended")
            .retryable()
        } else {
            return None;
        };
        Some((id.clone(), reason))
    });
    join_all(reasons).await.into_iter().flatten().collect()
}
