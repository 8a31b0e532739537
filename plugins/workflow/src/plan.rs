//! A workflow that has been read and checked.

use std::collections::HashMap;

use harness_sdk::prelude::*;

use crate::fault::{Faults, Place};
use crate::inputs::Input;
use crate::template::{Reference, Template};
use crate::{graph, read, yaml};

pub struct Plan {
    pub file: String,
    pub description: String,
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    /// Each step's place in `steps`, by what a tag calls it.
    pub places: HashMap<String, usize>,
    pub output: Option<Template>,
    pub output_references: Vec<Reference>,
    pub max_parallel: usize,
}

/// A word of the file that names something.
#[derive(Clone)]
pub struct Name {
    pub place: Place,
    pub text: String,
}

pub struct Step {
    pub id: Name,
    pub needs: Vec<Name>,
    /// A gate needs none.
    pub action: Option<Action>,
    pub env: Vec<(String, Template)>,
    pub condition: Option<Template>,
    pub for_each: Option<Template>,
    pub approve: Option<Template>,
    pub schema: Option<(Place, Value)>,
    /// A command that must succeed afterwards.
    pub check: Option<Name>,
    pub retries: u64,
    pub retry_delay_s: f64,
    pub timeout_s: Option<f64>,
    pub continue_on_error: bool,
    /// What is read before the step is split into items.
    pub early_references: Vec<Reference>,
    pub references: Vec<Reference>,
}

pub enum Action {
    Agent { prompt: Template, name: Option<Name>, model: Option<Template> },
    Tool { name: Name, arguments: Template },
    Shell(Name),
}

impl Plan {
    /// All that can be told from the text alone is checked here.
    pub fn parse(file: &str, source: &str) -> Result<Self> {
        let mut faults = Faults::default();
        let root = faults.keep(yaml::parse(source));
        let plan = root.and_then(|root| read::plan(file, source, &root, &mut faults));
        plan.iter().for_each(|plan| graph::check(plan, source, &mut faults));
        faults.verdict(file)?;
        plan.ok_or_else(|| Error::config(format!("{file} is not a workflow")))
    }

    pub fn step(&self, id: &str) -> Option<&Step> {
        self.steps.get(*self.places.get(&crate::template::identifier(id))?)
    }
}

#[cfg(test)]
mod tests;
