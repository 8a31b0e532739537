//! The sandboxes: one for each session and boundary, which lasts from command to command.

mod backend;
mod boundary;
mod caches;
mod cell;
mod files;
mod git;
mod mounts;
mod network;
mod probe;
mod ruleset;
mod seccomp;
mod survey;
mod warden;
mod watch;

use std::net::SocketAddr;
use std::sync::OnceLock;

use harness_sdk::prelude::*;
use harness_seams::shell::Exit;
use parking_lot::Mutex;

use crate::Machine;
use crate::keepers::Keepers;
use crate::launch::Place;
use backend::Backend;
use boundary::Terms;
use cell::Cell;

/// Beyond these, the sandbox that has been unused longest is ended.
const MOST_EMPTY: usize = 8;
const MOST_WITH_BACKGROUND: usize = 64;

/// Every method may block.
pub struct Sandboxes {
    machine: Machine,
    probed: OnceLock<(Option<Backend>, Vec<String>)>,
    /// The last used is last. `None` once the plugin is unloading.
    cells: Mutex<Option<Vec<Arc<Cell>>>>,
}

impl Sandboxes {
    pub fn new(machine: Machine) -> Self {
        Self { machine, probed: OnceLock::new(), cells: Mutex::new(Some(Vec::new())) }
    }

    /// The back end's name, if there is one; and its gaps, or why there is none.
    pub fn describe(&self, scope: &Scope) -> (Option<&'static str>, Vec<String>) {
        let (backend, faults) = self.probe(scope);
        let gaps = backend.iter().flat_map(Backend::gaps).chain(faults.iter().cloned());
        (backend.as_ref().map(Backend::name), gaps.collect())
    }

    /// The place for a confined command, unless there is no back end.
    pub fn enter(&self, scope: &Scope) -> Result<Option<Box<dyn Place>>> {
        let visit = self.cell(scope).and_then(|cell| cell.map(Cell::enter).transpose());
        let visit =
            visit.map_err(|it| it.context("the command was not run: its sandbox failed"))?;
        Ok(visit.map(|visit| Box::new(visit) as _))
    }

    /// The place for a command that was allowed to leave the sandbox.
    pub fn leave(&self, scope: &Scope, keepers: Arc<Keepers>) -> Box<dyn Place> {
        let session = Terms::of(scope).session;
        let all = self.cells.lock().clone().unwrap_or_default();
        let cells: Vec<_> = all.into_iter().filter(|cell| cell.terms.session == session).collect();
        cells.iter().for_each(|cell| cell.settle());
        Box::new(Excursion { keepers, cells })
    }

    /// Where the user reaches the port, unless there is no back end.
    pub fn open_port(&self, scope: &Scope, port: u16) -> Result<Option<SocketAddr>> {
        self.cell(scope)?.map(|cell| cell.open_port(port)).transpose()
    }

    /// Ends them all, and waits until their processes are gone.
    pub fn dismiss(&self) {
        let cells = self.cells.lock().take().unwrap_or_default();
        cells.iter().for_each(|cell| cell.hang_up());
        cells.iter().for_each(|cell| cell.end());
    }

    fn probe(&self, scope: &Scope) -> &(Option<Backend>, Vec<String>) {
        self.probed.get_or_init(|| probe::run(&self.machine, &Terms::of(scope)))
    }

    fn cell(&self, scope: &Scope) -> Result<Option<Arc<Cell>>> {
        let Some(backend) = &self.probe(scope).0 else { return Ok(None) };
        let terms = Terms::of(scope);
        // Declared first, so that they are ended after the lock is released.
        let mut ended = Vec::new();
        let mut cells = self.cells.lock();
        let cells = cells.as_mut().ok_or_else(Error::cancelled)?;
        let found = cells.iter().position(|cell| cell.terms == terms).map(|at| cells.remove(at));
        let cell = match found {
            Some(cell) if cell.is_usable() => cell,
            dead => {
                ended.extend(dead.into_iter().chain(evict(cells)));
                Arc::new(Cell::start(&self.machine, backend, terms)?)
            }
        };
        cells.push(cell.clone());
        Ok(Some(cell))
    }
}

fn evict(cells: &mut Vec<Arc<Cell>>) -> Vec<Arc<Cell>> {
    let mut evicted = Vec::new();
    for (has_processes, most) in [(false, MOST_EMPTY), (true, MOST_WITH_BACKGROUND)] {
        let is_idle = |cell: &Arc<Cell>| {
            Arc::strong_count(cell) == 1 && cell.has_processes() == has_processes
        };
        let excess = cells.iter().filter(|cell| is_idle(cell)).count().saturating_sub(most);
        evicted.extend(cells.extract_if(.., |cell| is_idle(cell)).take(excess));
    }
    evicted
}

/// Outside the sandbox, where a change to a protected path is the user's will.
struct Excursion {
    keepers: Arc<Keepers>,
    cells: Vec<Arc<Cell>>,
}

impl Place for Excursion {
    fn keepers(&self) -> Arc<Keepers> {
        self.keepers.clone()
    }

    fn conclude(&self, outcome: Result<Exit>) -> Result<Exit> {
        self.cells.iter().for_each(|cell| cell.accept_changes());
        outcome
    }
}
