//! What plugins report to `harness doctor`.

use serde::{Deserialize, Serialize};

use crate::{Context, Handler, List, Result, record};

/// The list of checks. They run only for `harness doctor`, and in no scope.
pub struct Checks;

impl List for Checks {
    const NAME: &'static str = "doctor/checks";
    type Item = Check;
}

/// How things stand, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// As it should be.
    Ok,
    /// It works, but less well or less safely than it could.
    Warning,
    /// It does not work.
    #[serde(other)]
    Error,
}

record! {
    /// One plugin's check.
    pub struct Check {
        /// Looks, and changes nothing.
        run: Handler<(), Vec<Finding>>,
    }

    /// One line of the report.
    #[derive(Clone, PartialEq)]
    pub struct Finding {
        /// A word or two, such as `config`.
        topic: String,
        /// How it stands.
        health: Health,
        /// What is in force, or what is wrong and how to mend it.
        text: String,
    }
}

impl Context {
    /// Adds a check to `harness doctor`.
    pub fn diagnose<R>(&self, check: impl Fn(Context) -> R + Send + Sync + 'static) -> Result<()>
    where
        R: Future<Output = Result<Vec<Finding>>> + Send + 'static,
    {
        self.contribute::<Checks>(&Check::new(self.handler(move |cx, ()| check(cx)))).map(drop)
    }
}
