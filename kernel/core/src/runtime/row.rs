//! A plugin and its config, ready to start.

use std::sync::Arc;

use harness_abi::Plugin;
use harness_sdk::protocol::Manifest;
use harness_sdk::{Error, Result};
use serde_json::Value;

use crate::load::{Loaded, Open};

/// One thing for the [`Kernel`](crate::Kernel) to run.
#[derive(Clone)]
pub struct Row {
    /// Unique among the rows.
    pub id: String,
    /// Its config.
    pub config: Value,
    /// If it fails, the boot goes on without it.
    pub optional: bool,
    /// Where it was declared, for errors.
    pub origin: Option<String>,
    /// What its plugin says of itself.
    pub manifest: Arc<Manifest>,
    pub(crate) open: Open,
}

impl Row {
    /// A row for a plugin that is already in memory, with an empty config.
    pub fn new(id: &str, plugin: Plugin) -> Result<Self> {
        Ok(Self::of(id, Loaded::of(plugin)?))
    }

    /// A row for what a [`Loader`](crate::load::Loader) found, with an empty config.
    pub fn of(id: &str, Loaded { manifest, open }: Loaded) -> Self {
        let config = Value::Object(serde_json::Map::new());
        Self { id: id.into(), config, optional: false, origin: None, manifest, open }
    }

    /// Sets the config.
    #[must_use]
    pub fn config(mut self, config: Value) -> Self {
        self.config = config;
        self
    }

    pub(crate) fn provides(&self, service: &str) -> bool {
        self.manifest.provides.iter().any(|provided| provided.name == service)
    }

    pub(crate) fn depends_on(&self, other: &Self) -> bool {
        self.manifest.needs.iter().any(|need| other.provides(&need.name))
    }

    /// Gives `error` this row as its place, unless it has a better one.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match (&error.place, &self.origin) {
            (None, Some(origin)) => error.at(format!("{origin}, row `{}`", self.id)),
            _ => error,
        }
    }
}
