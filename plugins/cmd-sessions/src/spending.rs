//! Adds up tokens and money.

use std::fmt;

use harness_seams::llm::Usage;
use harness_seams::session::events::Spent;

/// What some requests cost together.
#[derive(Clone, Copy, Default)]
pub struct Spending {
    usage: Usage,
    cost: f64,
    is_cost_unknown: bool,
    pub requests: u64,
}

impl Spending {
    pub fn add(&mut self, spent: Spent) {
        self.usage += spent.usage;
        self.cost += spent.cost.unwrap_or_default();
        self.is_cost_unknown |= spent.cost.is_none();
        self.requests += 1;
    }
}

impl fmt::Display for Spending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, ", self.usage)?;
        match self.cost {
            _ if self.is_cost_unknown => write!(out, "cost unknown"),
            cost if cost > 0.0 && cost < 0.001 => write!(out, "${cost:.6}"),
            cost => write!(out, "${cost:.4}"),
        }
    }
}
