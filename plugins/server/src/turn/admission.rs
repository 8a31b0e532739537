//! Which turns may begin.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use tokio::sync::watch;

use super::stopping;
use crate::Server;
use crate::call::Owner;
use crate::fault::limit;
use crate::tenant::Settings;

#[derive(Default)]
pub struct Door(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// How many turns each has, with those that are about to begin.
    inside: HashMap<Owner, usize>,
    shut: Vec<Party>,
}

/// A user of a tenant, or all of them.
#[derive(Clone, PartialEq)]
struct Party(String, Option<String>);

impl Party {
    fn has(&self, owner: &Owner) -> bool {
        self.0 == owner.tenant && self.1.as_ref().is_none_or(|user| *user == owner.user)
    }
}

impl Door {
    /// Until none of those whom `is_meant` fits has a turn.
    pub async fn until(&self, is_meant: impl Fn(&Owner) -> bool) {
        let _ = self.0.subscribe().wait_for(|state| !state.inside.keys().any(&is_meant)).await;
    }
}

/// Room for one turn, until it is dropped.
pub struct Admission(Arc<Server>, Owner);

impl Admission {
    pub fn new(server: &Arc<Server>, owner: &Owner, settings: &Settings) -> Result<Self> {
        let mut outcome = Ok(());
        server.turns.door.0.send_if_modified(|state| {
            outcome = check(server, state, owner, settings)
                .map(|()| *state.inside.entry(owner.clone()).or_default() += 1);
            false
        });
        outcome.map(|()| Self(server.clone(), owner.clone()))
    }

    /// Whether its owner is being erased. Ask once the turn can be found, since an erasure cancels only those.
    pub fn is_shut_out(&self) -> bool {
        self.0.turns.door.0.borrow().shut.iter().any(|party| party.has(&self.1))
    }
}

fn check(server: &Server, state: &State, owner: &Owner, settings: &Settings) -> Result<()> {
    if *server.is_draining.borrow() {
        return Err(stopping());
    } else if state.shut.iter().any(|party| party.has(owner)) {
        return Err(Error::new(code::CONFLICT, "this user's data is being erased").retryable());
    }
    let of_tenant = state.inside.iter().filter(|(other, _)| other.tenant == owner.tenant);
    let counts = [
        ("this tenant may run", of_tenant.map(|(_, count)| count).sum(), settings.turns()),
        (
            "this user may run",
            state.inside.get(owner).copied().unwrap_or(0),
            settings.concurrent_turns_per_user.map_or(usize::MAX, |most| most as usize),
        ),
        ("the server runs at most", state.inside.values().sum(), server.config.max_turns),
    ];
    match counts.into_iter().find(|(_, count, most)| count >= most) {
        Some((who, _, most)) => {
            Err(limit(format!("{who} {most} turns at once, with those that wait for a person"), 1))
        }
        None => Ok(()),
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.turns.door.0.send_modify(|state| match state.inside.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(state.inside.remove(&self.1)),
        });
    }
}

/// A user, or a whole tenant, has no turn and can begin none, until this is dropped.
pub struct Shut<'a>(&'a Server, Party);

impl<'a> Shut<'a> {
    pub async fn new(server: &'a Server, tenant: &str, user: Option<&str>) -> Self {
        let shut = Self(server, Party(tenant.into(), user.map(String::from)));
        server.turns.door.0.send_modify(|state| state.shut.push(shut.1.clone()));
        server
            .turns
            .all()
            .iter()
            .filter(|live| shut.1.has(&live.owner))
            .for_each(|live| live.cancel());
        server.turns.door.until(|owner| shut.1.has(owner)).await;
        shut
    }
}

impl Drop for Shut<'_> {
    fn drop(&mut self) {
        self.0
            .turns
            .door
            .0
            .send_modify(|state| drop(state.shut.extract_if(.., |party| *party == self.1).next()));
    }
}
