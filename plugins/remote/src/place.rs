//! The config keys that say where to work.

use harness_sdk::prelude::*;

use crate::Location;

/// A command prefix.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Exec {
    /// Its words.
    Words(Vec<String>),
    /// One line, to be split as a shell would, with nothing expanded.
    Line(String),
}

/// Where to work.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Place {
    /// The command that reaches the machine, such as `["ssh", "builder"]` or `"docker exec -i box"`.
    exec: Option<Exec>,
    /// The workspace there: absolute, below `~`, or relative to the login folder.
    root: Option<String>,
}

impl Place {
    /// Checks it. The keys of `over` win, since flags set those.
    pub fn locate(&self, over: &Self) -> Result<Location> {
        let exec = words(over.exec.as_ref().or(self.exec.as_ref()))?;
        let root = over.root.as_ref().or(self.root.as_ref()).filter(|root| !root.is_empty());
        let root = tidy(root.ok_or_else(|| {
            Error::config("`root` is not set, so there is no workspace on the other machine")
                .remedy(
                    "set `root = \"/srv/app\"`; in the `remote` profile, pass `--root /srv/app`",
                )
        })?);
        let world = format!("{}:{}", Location::prefix(&exec), quote(&root));
        Ok(Location::new(exec, root, world))
    }
}

impl Location {
    /// A prefix, as it would be typed.
    pub fn prefix(exec: &[String]) -> String {
        exec.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
    }
}

fn words(exec: Option<&Exec>) -> Result<Vec<String>> {
    let words = match exec {
        None => Vec::new(),
        Some(Exec::Words(words)) => words.clone(),
        Some(Exec::Line(line)) => shlex::split(line).ok_or_else(|| {
            Error::config("`exec` has a quote that is not closed")
                .remedy("close it, or give the words as an array")
        })?,
    };
    if words.first().is_none_or(String::is_empty) {
        return Err(Error::config("`exec` is not set, so there is no way to the other machine")
            .remedy(
                "set `exec = [\"ssh\", \"HOST\"]`; in the `remote` profile, pass `--exec 'ssh HOST'`",
            ));
    }
    Ok(words)
}

/// Spells a path in one way, so that `/srv/app/` and `/srv//app` name one world.
fn tidy(path: &str) -> String {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let start = match parts.first() {
        _ if path.starts_with('/') => "/",
        None => ".",
        Some(&"~") if !path.starts_with('~') => "./",
        Some(_) => "",
    };
    format!("{start}{}", parts.join("/"))
}

/// Quotes only what could be misread, a colon included, since that ends the prefix in a name.
fn quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_./@=,+%~".contains(letter);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
