//! The state of one check, its bounds, and the keywords that apply to any value.

use serde_json::Value;

use crate::number::equal;
use crate::schema::{CHOICES, Patterns, parts};
use crate::types::Types;
use crate::{Kind, Problem, Step};

/// Schemas within schemas. Enough for the deepest value that serde_json parses, and safe for the stack.
pub const MAX_DEPTH: usize = 512;
const MAX_PROBLEMS: usize = 10;
const BASE_FUEL: usize = 10_000;
const FUEL_PER_VALUE: usize = 500;

/// There is no point in going on: a trial has failed, the report is full or the fuel is gone.
pub struct Stop;
pub type Flow = Result<(), Stop>;

pub struct Walk<'s> {
    pub root: &'s Value,
    pub path: Vec<Step>,
    pub patterns: Patterns<'s>,
    /// Only the verdict is wanted, so the first fault stops the walk and nothing is worded.
    pub trial: bool,
    problems: Vec<Problem>,
    /// The schemas being applied, outermost first, and the values they are applied to.
    active: Vec<(*const Value, *const Value)>,
    /// Visits left. Once at zero it stays there.
    fuel: usize,
}

impl<'s> Walk<'s> {
    pub fn new(root: &'s Value, value: &Value) -> Self {
        Self {
            root,
            path: Vec::new(),
            patterns: Patterns::default(),
            trial: false,
            problems: Vec::new(),
            active: Vec::new(),
            fuel: size(value).saturating_mul(FUEL_PER_VALUE).saturating_add(BASE_FUEL),
        }
    }

    pub fn finish(mut self) -> Vec<Problem> {
        if self.fuel == 0 && self.problems.is_empty() {
            self.problems.push(Problem {
                path: Vec::new(),
                kind: Kind::Invalid,
                cause: "the value takes too much work to check against its schema".into(),
                remedy: "nest the value less deeply, or simplify the schema".into(),
            });
        }
        self.problems
    }

    pub fn validate(&mut self, schema: &'s Value, value: &Value) -> Flow {
        if !self.enter(schema, value)? {
            return Ok(());
        }
        let flow = self.keywords(schema, value);
        self.leave();
        flow
    }

    pub fn passes(&mut self, schema: &'s Value, value: &Value) -> bool {
        let outer = std::mem::replace(&mut self.trial, true);
        let passes = self.validate(schema, value).is_ok();
        self.trial = outer;
        passes
    }

    /// Whichever of `then` and `else` applies.
    pub fn consequence(&mut self, schema: &'s Value, value: &Value) -> Option<&'s Value> {
        let holds = self.passes(schema.get("if")?, value);
        schema.get(if holds { "then" } else { "else" })
    }

    /// Starts a visit, to be ended with [`leave`](Self::leave). False if it would only close a cycle.
    pub fn enter(&mut self, schema: &Value, value: &Value) -> Result<bool, Stop> {
        self.spend(if self.active.len() < MAX_DEPTH { 1 } else { usize::MAX })?;
        let mut here =
            self.active.iter().rev().take_while(|&&(_, other)| std::ptr::eq(other, value));
        if here.any(|&(other, _)| std::ptr::eq(other, schema)) {
            return Ok(false);
        }
        self.active.push((schema, value));
        Ok(true)
    }

    pub fn leave(&mut self) {
        self.active.pop();
    }

    /// Runs `visit` as a fresh start, in which a schema already being applied is no cycle.
    pub fn afresh<T>(&mut self, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.active.push((std::ptr::null(), std::ptr::null()));
        let result = visit(self);
        self.leave();
        result
    }

    pub fn spend(&mut self, fuel: usize) -> Flow {
        self.fuel = self.fuel.saturating_sub(fuel);
        if self.fuel == 0 { Err(Stop) } else { Ok(()) }
    }

    pub fn at(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.path.push(step);
        let flow = visit(self);
        self.path.pop();
        flow
    }

    /// Records a fault at the current path. `word` gives its cause and remedy.
    pub fn report(&mut self, kind: Kind, word: impl FnOnce(&mut Self) -> (String, String)) -> Flow {
        // With no fuel every trial fails, so a fault found then may be false.
        if self.trial || self.fuel == 0 {
            return Err(Stop);
        }
        // Wording costs far more than a visit, and repeats of a fault never fill the report.
        self.fuel = self.fuel.saturating_sub(20);
        let (cause, remedy) = word(self);
        if !self.problems.iter().any(|other| other.path == self.path && other.cause == cause) {
            self.problems.push(Problem { path: self.path.clone(), kind, cause, remedy });
        }
        if self.problems.len() < MAX_PROBLEMS { Ok(()) } else { Err(Stop) }
    }

    fn keywords(&mut self, schema: &'s Value, value: &Value) -> Flow {
        if schema == false {
            return self.fault(|| ("is not allowed".into(), "remove it".into()));
        }
        if !schema.is_object() || (value.is_null() && schema["nullable"] == true) {
            return Ok(());
        }
        if !is_right_sort(schema, value) {
            return self.mismatch(schema, &[schema], value);
        }
        match value {
            Value::Object(map) => self.object(schema, map)?,
            Value::Array(items) => self.array(schema, items)?,
            Value::String(text) => self.string(schema, text, value)?,
            Value::Number(number) => self.number(schema, number, value)?,
            Value::Null | Value::Bool(_) => {}
        }
        for part in parts(self.root, schema) {
            self.validate(part, value)?;
        }
        for keyword in CHOICES {
            self.choice(schema, keyword, value)?;
        }
        if let Some(banned) = schema.get("not").filter(|not| not.is_object() || not.is_boolean())
            && self.passes(banned, value)
        {
            self.banned(banned, value)?;
        }
        self.consequence(schema, value).map_or(Ok(()), |next| self.validate(next, value))
    }
}

/// Whether the value meets the `type`, `const` and `enum` of this very schema.
pub fn is_right_sort(schema: &Value, value: &Value) -> bool {
    Types::stated(schema).includes(value)
        && schema.get("const").is_none_or(|only| equal(only, value))
        && schema["enum"].as_array().is_none_or(|all| all.iter().any(|one| equal(one, value)))
}

/// How many values this one is made of.
pub fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(map) => map.values().map(size).sum(),
        _ => 0,
    }
}
