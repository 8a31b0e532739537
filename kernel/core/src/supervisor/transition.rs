//! Takes the running rows to the wanted ones, one step at a time, and back if a check objects.

use std::sync::Arc;

use harness_sdk::host::{Change, Fate};
use harness_sdk::{Error, Result, code};

use super::Shared;
use crate::runtime::{first_problem, orphans};
use crate::{Assembly, Part, Row, State};

#[derive(Clone)]
struct Member {
    part: Arc<Part>,
    row: Row,
}

/// Starts, swaps or stops one row. With two ids, a new row takes over an old one's services.
struct Step {
    old: Option<Member>,
    new: Option<Member>,
}

pub struct Transition<'a> {
    shared: &'a Shared,
    assembly: &'a Assembly,
    /// The caller's record of `members`.
    running: &'a mut Vec<Arc<Part>>,
    members: Vec<Member>,
    keep: Vec<String>,
    changes: Vec<Change>,
    /// A new row that could not start, and may have been meant to take another's place.
    missing: Option<String>,
}

impl<'a> Transition<'a> {
    pub fn new(
        shared: &'a Shared,
        assembly: &'a Assembly,
        running: &'a mut Vec<Arc<Part>>,
        keep: Vec<String>,
    ) -> Result<Self> {
        let members = running.iter().map(Member::of).collect::<Result<_>>()?;
        Ok(Self { shared, assembly, running, members, keep, changes: Vec::new(), missing: None })
    }

    pub async fn run(
        mut self,
        chosen: &[Arc<Part>],
        differing: &[String],
        held: Vec<(String, Error)>,
    ) -> Result<Vec<Change>> {
        let mut steps = Vec::new();
        for id in differing {
            let step = self.step_for(id, chosen.iter().find(|part| part.spec.id == *id))?;
            match held.iter().find(|(row, _)| row == id) {
                Some((_, reason)) if step.is_some() => self.kept(id, reason.clone()),
                _ => steps.extend(step),
            }
        }
        self.check_goal(chosen)?;
        let mut steps = join_takeovers(steps);
        let mut undo = Vec::new();
        while let Some(at) = self.next(&steps) {
            let step = steps.remove(at);
            match self.take(&step).await {
                Ok(()) => undo.push(Step { old: step.new, new: step.old }),
                Err(error) => self.failed(&step, error),
            }
        }
        for step in &steps {
            self.kept(step.id(), self.obstacle(step, true).unwrap_or_else(Error::cancelled));
        }
        if !undo.is_empty()
            && let Err(objection) = self.check().await
        {
            for step in undo.iter().rev() {
                if let Err(error) = self.take(step).await {
                    tracing::error!("row `{}` could not be put back: {error}", step.id());
                }
            }
            // A row that failed is the likely cause of what the check found.
            let failure = self.changes.into_iter().find_map(|change| change.error);
            return Err(match failure.filter(|error| !error.is(code::CONFLICT)) {
                Some(failure) => {
                    objection.context(format_args!("{}; without that", failure.message))
                }
                None => objection,
            });
        }
        Ok(self.changes)
    }

    /// Objects also to a row that was stopped for another's sake, and still waits.
    async fn check(&self) -> Result<()> {
        for Member { row, .. } in self.members.iter().filter(|member| !member.row.optional) {
            if self.shared.kernel.state(&row.id).await == Some(State::Waiting) {
                return Err(Error::config(format!(
                    "`{}` would lose a service that it needs",
                    row.id
                )));
            }
        }
        self.shared.check().await
    }

    /// Code that can't be loaded may be half built, and holds up only its own row.
    fn step_for(&mut self, id: &str, wanted: Option<&Arc<Part>>) -> Result<Option<Step>> {
        let old = self.members.iter().find(|member| member.row.id == id).cloned();
        let Some(part) = wanted else { return Ok(Some(Step { old, new: None })) };
        let is_optional = part.spec.optional.is_some();
        match Member::of(part) {
            Ok(new) => Ok(Some(Step { old, new: Some(new) })),
            Err(error) if is_optional || part.source().is_ok() && part.manifest().is_err() => {
                if old.is_none() && !is_optional {
                    self.missing = Some(id.into());
                }
                self.kept(id, error);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Fails if the wanted rows could not boot, as far as their manifests tell.
    fn check_goal(&self, chosen: &[Arc<Part>]) -> Result<()> {
        let mut rows = Vec::new();
        for part in chosen {
            match part.row() {
                Ok(row) => rows.push(row),
                Err(_) if part.spec.optional.is_some() => {}
                // Nobody knows what it would provide.
                Err(_) => return Ok(()),
            }
        }
        loop {
            match first_problem(&[&self.shared.own_row], &Vec::from_iter(&rows)) {
                Some((at, _)) if rows[at].optional => drop(rows.remove(at)),
                Some((_, error)) => return Err(self.assembly.explain(error)),
                None => return Ok(()),
            }
        }
    }

    /// Prefers a step that leaves every other row running.
    fn next(&self, steps: &[Step]) -> Option<usize> {
        let first = |may_interrupt| {
            steps.iter().position(|step| self.obstacle(step, may_interrupt).is_none())
        };
        first(false).or_else(|| first(true))
    }

    fn obstacle(&self, step: &Step, may_interrupt: bool) -> Option<Error> {
        let conflict = |cause: String| Error::new(code::CONFLICT, cause);
        let is_replaced = |row: &&Row| step.old.as_ref().is_some_and(|old| old.row.id == row.id);
        let mut rows = vec![&self.shared.own_row];
        rows.extend(self.members.iter().map(|member| &member.row).filter(|row| !is_replaced(row)));
        if let Some(new) = &step.new {
            let waiting = orphans(&rows);
            let mut active = rows.clone();
            active.retain(|row| !waiting.iter().any(|other| other.id == row.id));
            if let Some((_, error)) = first_problem(&active, &[&new.row]) {
                return Some(self.assembly.explain(error));
            }
            rows.push(&new.row);
        } else if let Some(missing) = &self.missing {
            let cause = format!("`{missing}` did not start, and may be meant to take its place");
            return Some(conflict(cause).remedy(format!("mend or disable `{missing}`")));
        }
        // Only the loss of an old row can stop others.
        step.old.as_ref()?;
        let orphans = orphans(&rows);
        let has_failed = self.changes.iter().any(|change| change.fate == Fate::Kept);
        let victim = orphans.iter().find(|row| self.keep.contains(&row.id));
        let victim = victim.or(orphans.first().filter(|_| has_failed || !may_interrupt))?;
        let cause = format!("`{}` is running, and needs it as it is", victim.id);
        Some(conflict(cause).remedy("restart to apply the change"))
    }

    async fn take(&mut self, step: &Step) -> Result<()> {
        let kernel = &self.shared.kernel;
        let old_id = step.old.as_ref().map_or(step.id(), |old| &old.row.id);
        let outcome = match &step.new {
            Some(new) => kernel.replace(old_id, new.row.clone()).await,
            None => kernel.remove(old_id).await,
        };
        // An exclusive plugin may fail to come back after its successor has failed.
        if outcome.is_ok() || matches!(kernel.state(old_id).await, None | Some(State::Failed(_))) {
            self.members.retain(|member| member.row.id != old_id);
        }
        if outcome.is_ok() {
            self.members.extend(step.new.clone());
            self.changes.extend(step.changes());
        }
        *self.running = self.members.iter().map(|member| member.part.clone()).collect();
        outcome
    }

    fn failed(&mut self, step: &Step, error: Error) {
        if step.old.is_none() && step.new.as_ref().is_some_and(|new| !new.row.optional) {
            self.missing = Some(step.id().into());
        }
        self.kept(step.id(), error);
    }

    fn kept(&mut self, id: &str, error: Error) {
        self.changes.push(Change::new(id, Fate::Kept).error(error));
    }
}

impl Member {
    fn of(part: &Arc<Part>) -> Result<Self> {
        Ok(Self { part: part.clone(), row: part.row()? })
    }
}

impl Step {
    fn id(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |member| &member.row.id)
    }

    fn changes(&self) -> Vec<Change> {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if old.row.id == new.row.id => {
                vec![Change::new(&new.row.id, Fate::Swapped)]
            }
            (old, new) => {
                let started = new.iter().map(|new| Change::new(&new.row.id, Fate::Started));
                started
                    .chain(old.iter().map(|old| Change::new(&old.row.id, Fate::Stopped)))
                    .collect()
            }
        }
    }
}

/// A service that moves to a new row is swapped, so that those who need it go on running. The stops
/// stay last.
fn join_takeovers(steps: Vec<Step>) -> Vec<Step> {
    let (mut steps, mut stops): (Vec<_>, Vec<_>) =
        steps.into_iter().partition(|step| step.new.is_some());
    for step in steps.iter_mut().filter(|step| step.old.is_none()) {
        let services = || step.new.iter().flat_map(|new| &new.row.manifest.provides);
        let shares = |old: &Member| services().any(|service| old.row.provides(&service.name));
        if let Some(at) = stops.iter().position(|stop| stop.old.as_ref().is_some_and(shares)) {
            step.old = stops.remove(at).old;
        }
    }
    steps.extend(stops);
    steps
}
