//! What a suite found.

use std::fmt;

/// How a provider did in each case of a suite. As text, it names each failed case and its clause.
#[derive(Clone, Debug)]
#[must_use = "call `assert_passed`, or look at `failures`"]
#[non_exhaustive]
pub struct Report {
    /// The seam's name.
    pub seam: &'static str,
    /// One for each case.
    pub verdicts: Vec<Verdict>,
}

/// How a provider did in one case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The case's name.
    pub case: &'static str,
    /// What the contract asks.
    pub clause: &'static str,
    /// What went wrong, if anything did.
    pub fault: Option<String>,
}

impl Report {
    /// The cases that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().filter(|verdict| verdict.fault.is_some())
    }

    /// Leaves out cases that the provider is known to fail, such as those of links in a world
    /// that has none. It panics at a name that no case has.
    #[track_caller]
    pub fn except(mut self, cases: &[&str]) -> Self {
        for case in cases {
            let at = self.verdicts.iter().position(|verdict| verdict.case == *case);
            let Some(at) = at else { panic!("the `{}` suite has no case `{case}`", self.seam) };
            self.verdicts.remove(at);
        }
        self
    }

    /// Panics with the report, if a case failed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failures().next().is_none(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (all, failed) = (self.verdicts.len(), self.failures().count());
        write!(out, "the provider of `{}` passed {} of {all} cases", self.seam, all - failed)?;
        for Verdict { case, clause, fault } in self.failures() {
            let fault = fault.as_deref().unwrap_or_default().replace('\n', "\n    ");
            write!(out, "\n\nFAILED {case}\n  contract: {clause}\n  found: {fault:.2000}")?;
        }
        Ok(())
    }
}
