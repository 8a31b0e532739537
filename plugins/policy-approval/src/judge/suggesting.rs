//! The narrowest allow rule that is worth remembering.

use harness_script::{Command, Word};
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::literal_glob;
use harness_seams::tools::Effect;

use super::needs::What;
use super::{Case, Need};
use crate::rule::Named;
use crate::rule::command::is_harmless_setting;
use crate::rule::network::Address;
use crate::rule::wild::Wild;

/// Commands to which no argument gives a new power: they run the project's code anyway, or have no
/// option that writes a file or runs a program, or such options raise a doubt. Any other is
/// remembered word for word.
const ROUTINES: &[(&str, &str)] = &[
    ("cargo", "build check clippy doc nextest test"),
    ("git", "add blame commit diff fetch log pull push show status"),
    ("go", "test"),
    ("npm", "ci test"),
    ("pnpm", "build lint test"),
    ("yarn", "build lint test"),
    ("dotnet", "build test"),
    ("gh pr", "checks diff list status view"),
    ("gh issue", "list view"),
    ("gh run", "list view"),
    ("docker", "images logs ps"),
    ("python -m", "pytest unittest"),
    ("python3 -m", "pytest unittest"),
    ("uv run", "pytest"),
    ("", "eslint jest pytest vitest"),
];

impl Case<'_> {
    pub fn suggest(&self, need: &Need) -> Option<String> {
        let (tool, claim) = (Named::from(self.call).lasting(), self.claims.get(need.claim));
        match &need.what {
            What::Tool => Some(match (claim, self.subject()) {
                (Some(claim), _) => format!("{tool}({})", literal_glob(&claim.target)),
                (None, Some(subject)) => format!("{tool}({})", Wild::escape(subject)),
                (None, None) => tool.into(),
            }),
            What::Claim => self.for_claim(claim?),
            What::Redirect(opened) => self.for_claim(opened),
            What::Command(index) | What::Spelled { command: index, .. } => {
                let name = if claim?.beyond { "unsandboxed" } else { "bash" };
                Some(format!(
                    "{name}({})",
                    for_command(&self.scripts[need.claim].commands[*index])?
                ))
            }
            What::Unclear => None,
        }
    }

    fn for_claim(&self, claim: &Claim) -> Option<String> {
        let target = &claim.target;
        let name = match claim.kind {
            Kind::Read => "read_file",
            Kind::Write if self.call.effect == Effect::Delete => "delete_file",
            Kind::Write => "write_file",
            Kind::Url => return Some(Address::of_url(target)?.rule()),
            Kind::Host => return Some(Address::of_host(target)?.rule()),
            Kind::Port => "port",
            _ => return None,
        };
        // A rule for a folder covers all that is below it.
        let holds_workspace = self.files.workspace().starts_with(target);
        (!holds_workspace).then(|| format!("{name}({})", literal_glob(target)))
    }
}

fn for_command(command: &Command) -> Option<String> {
    let texts: Vec<String> = command.words.iter().map_while(Word::literal).take(3).collect();
    let is_routine = |length: &usize| {
        let (start, last) = (texts[..length - 1].join(" "), &texts[length - 1]);
        ROUTINES
            .iter()
            .any(|(known, ends)| *known == start && ends.split(' ').any(|end| end == last))
    };
    let routine = (1..=texts.len()).find(is_routine);
    if routine.is_none() && command.obeys_input() {
        return None;
    }
    let settings = command.environment.iter().filter(|setting| !is_harmless_setting(setting));
    let words = settings.chain(&command.words[..routine.unwrap_or(command.words.len())]);
    let words = words.map(|word| word.is_literal().then(|| word.to_string()));
    Some(words.chain(routine.map(|_| Some("*".into()))).collect::<Option<Vec<_>>>()?.join(" "))
}
