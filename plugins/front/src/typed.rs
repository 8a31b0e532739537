//! Tells a command from a prompt.

use harness_sdk::prelude::*;
use harness_seams::slash::{self, Command, SHELL};

/// A command as it was typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    /// Without the slash.
    pub name: String,
    /// What followed it, trimmed.
    pub rest: String,
}

impl Order {
    /// `None` for a prompt. That may begin with a path such as `/usr/bin`, or with a space to keep
    /// its first character from meaning anything.
    pub fn parse(line: &str) -> Option<Self> {
        if let Some(script) = line.strip_prefix('!') {
            return Some(Self { name: SHELL.into(), rest: script.trim().into() });
        }
        let line = line.strip_prefix('/')?;
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let is_name = name.chars().all(|each| each.is_alphanumeric() || "-_:".contains(each));
        (is_name && !name.is_empty()).then(|| Self { name: name.into(), rest: rest.trim().into() })
    }

    /// The command that it names, among those of this scope.
    pub async fn find(&self, cx: &Context) -> Result<Command> {
        let mut commands = slash::all(cx).await?;
        if let Some(found) = commands.iter().position(|command| command.name == self.name) {
            return Ok(commands.swap_remove(found));
        }
        let distances = commands
            .iter()
            .map(|command| (strsim::osa_distance(&command.name, &self.name), &command.name));
        let remedy = match distances.min().filter(|(distance, _)| *distance <= 2) {
            Some((_, nearest)) => format!("did you mean /{nearest}?"),
            None => "/help lists them; begin with a space to send this to the model".into(),
        };
        Err(Error::new(code::NOT_FOUND, format!("there is no command /{}", self.name))
            .remedy(remedy))
    }
}
