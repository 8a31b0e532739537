//! Whether an allow rule meets a need. In doubt, it does not.

use std::path::Path;

use harness_script::Script;
use harness_seams::claim::{Claim, Kind};
use harness_seams::tools::Effect;

use super::needs::What;
use super::{Case, Need};
use crate::rule::command::CommandPattern;
use crate::rule::network::Address;
use crate::rule::{Family, Rule};

impl Case<'_> {
    pub fn is_met(&self, need: &Need, rule: &Rule) -> bool {
        let Some(claim) = self.claims.get(need.claim).filter(|_| !matches!(need.what, What::Tool))
        else {
            return self.allows_tool(rule);
        };
        if claim.kind != Kind::Command {
            return self.allows_claim(rule, claim);
        }
        // Only its own kind of rule lets a command leave the sandbox.
        let is_fit =
            self.concerns(rule, claim) && (rule.family == Family::Unsandboxed) == claim.beyond;
        let pattern = rule.command.as_ref();
        match &need.what {
            _ if is_fit && (rule.is_bare() || pattern.is_some_and(CommandPattern::is_any)) => true,
            What::Command(index) => {
                is_fit
                    && pattern
                        .is_some_and(|it| allows_command(it, &self.scripts[need.claim], *index))
            }
            What::Spelled { command, word } => {
                let command = &self.scripts[need.claim].commands[*command];
                is_fit && pattern.is_some_and(|it| it.spells(*word) && it.allows(command))
            }
            What::Redirect(opened) => {
                matches!(rule.family, Family::Read | Family::Write | Family::Network)
                    && self.allows_claim(rule, opened)
            }
            _ => false,
        }
    }

    fn allows_tool(&self, rule: &Rule) -> bool {
        let fits = match (&rule.text, &self.claims[..]) {
            (None, _) => true,
            (Some(pattern), []) => self.subject().is_some_and(|subject| pattern.matches(subject)),
            (Some(_), claims) => claims.iter().all(|claim| self.allows_claim(rule, claim)),
        };
        fits && rule.names(self.call)
    }

    fn allows_claim(&self, rule: &Rule, claim: &Claim) -> bool {
        let deletes = self.call.effect == Effect::Delete;
        if !self.concerns(rule, claim) || rule.family == Family::Write && deletes {
            return false;
        }
        let target = &claim.target;
        let allows = |address: Option<Address>| {
            rule.is_bare()
                || rule
                    .address
                    .as_ref()
                    .zip(address)
                    .is_some_and(|(pattern, it)| pattern.allows(&it))
        };
        match claim.kind {
            Kind::Read | Kind::Write => match &rule.path {
                Some(pattern) => {
                    let start = pattern.start(self.files.workspace(), self.files.home());
                    start.is_some_and(|start| pattern.covers(&start, Path::new(target)))
                }
                // A tool's bare name does not open the whole disk to it.
                None => rule.is_bare() && !claim.beyond,
            },
            Kind::Url => allows(Address::of_url(target)),
            Kind::Host => allows(Address::of_host(target)),
            Kind::Port if rule.is_bare() => rule.family == Family::Port,
            Kind::Port => rule.port.is_some_and(|port| port.to_string() == *target),
            _ => false,
        }
    }
}

/// By itself, or as a part of a wrapper that the pattern spells out: `sudo apt *` covers the `apt`,
/// and `sudo *` does not.
fn allows_command(pattern: &CommandPattern, script: &Script, index: usize) -> bool {
    let (mut command, mut word) = (&script.commands[index], 0_usize);
    if pattern.allows(command) {
        return true;
    }
    while let Some(via) = command.via {
        (command, word) = (&script.commands[via.command], word.saturating_add(via.word));
        if pattern.spells(word) && pattern.allows(command) {
            return true;
        }
    }
    false
}
