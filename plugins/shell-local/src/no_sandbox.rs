//! What stands in for `sandbox/` on a system that has no back end.

use std::net::SocketAddr;

use harness_sdk::prelude::*;

use crate::Machine;
use crate::keepers::Keepers;
use crate::launch::Place;

pub struct Sandboxes;

impl Sandboxes {
    pub fn new(_: Machine) -> Self {
        Self
    }

    pub fn describe(&self, _: &Scope) -> (Option<&'static str>, Vec<String>) {
        (None, vec!["There is a sandbox only on Linux: use a Linux container or VM.".into()])
    }

    pub fn enter(&self, _: &Scope) -> Result<Option<Box<dyn Place>>> {
        Ok(None)
    }

    pub fn leave(&self, _: &Scope, keepers: Arc<Keepers>) -> Box<dyn Place> {
        Box::new(keepers)
    }

    pub fn open_port(&self, _: &Scope, _: u16) -> Result<Option<SocketAddr>> {
        Ok(None)
    }

    pub fn dismiss(&self) {}
}
