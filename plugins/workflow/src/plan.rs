//! A workflow that has been read and checked.

use std::collections::{HashMap, HashSet};

use harness_sdk::prelude::*;

use crate::fault::{Faults, Place};
use crate::inputs::Input;
use crate::template::{Reference, Template};
use crate::{graph, read};

const MAX_WEIGHT: usize = 16 << 20;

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
    Tool { name: Name, arguments: Template, keys: Vec<Name> },
    Shell(Name),
}

impl Plan {
    /// All that can be told from the text alone is checked here.
    pub fn parse(file: &str, source: &str) -> Result<Self> {
        let mut faults = Faults::default();
        let empty = || Place::START.fault("the workflow is empty", "begin it with `steps:`");
        let root = faults
            .keep(harness_yaml::parse(source, MAX_WEIGHT).and_then(|root| root.ok_or_else(empty)));
        let plan = root.and_then(|root| read::plan(file, &root, &mut faults));
        plan.iter().for_each(|plan| graph::check(plan, &mut faults));
        faults.verdict(file, source)?;
        plan.ok_or_else(|| Error::config(format!("{file} is not a workflow")))
    }

    /// The ids of all that these steps need, directly or not.
    pub fn before<'a>(&'a self, steps: impl Iterator<Item = &'a Step>) -> HashSet<&'a str> {
        let (mut waiting, mut found) = (Vec::from_iter(steps), HashSet::new());
        while let Some(step) = waiting.pop() {
            let needed = step.needs.iter().filter_map(|need| self.step(&need.text));
            waiting.extend(needed.filter(|need| found.insert(need.id.text.as_str())));
        }
        found
    }

    pub fn step(&self, id: &str) -> Option<&Step> {
        self.steps.get(*self.places.get(&crate::template::identifier(id))?)
    }
}

#[cfg(test)]
mod tests;
