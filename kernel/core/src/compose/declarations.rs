//! The flags, subcommands and JSON keys that bundles declare.

use harness_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::JsonForm;
use super::document::Document;
use super::node::{Node, Origin};

/// `[flags.NAME]`, or `[commands.COMMAND.flags.NAME]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Flag {
    /// What follows `--`.
    #[serde(skip)]
    pub name: String,
    /// Where it was declared.
    #[serde(skip)]
    pub origin: Option<Origin>,
    /// One line for `--help`.
    pub help: String,
    /// What follows `-`.
    pub short: Option<char>,
    /// What `--help` calls its value. Without this it takes none, and means `true`.
    pub value: Option<String>,
    /// The `ROW.KEY` that it is a name for. Without this it goes to the command.
    pub sets: Option<String>,
    /// It may be given many times, and makes a list.
    #[serde(default)]
    pub repeat: bool,
    /// Its value may be left out, which means `true`.
    #[serde(default)]
    pub value_optional: bool,
    /// Its value is a path, which is made absolute.
    #[serde(default)]
    pub path: bool,
    /// Values for a shell to offer. Others are taken too.
    #[serde(default)]
    pub suggests: Vec<String>,
    /// If it is given and the command can't be run, this JSON object is printed with `error` added,
    /// for programs that read only standard output.
    pub on_failure: Option<String>,
}

/// `[commands.NAME]`. The name may have several words; `main` stands for none.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CommandDeclaration {
    /// Its words.
    #[serde(skip)]
    pub name: String,
    /// Where it was declared.
    #[serde(skip)]
    pub origin: Option<Origin>,
    /// One line for `--help`.
    pub help: String,
    /// The row that runs it, which is added if the profile lacks it. Only that row and what it
    /// needs are started. Without this, the whole profile is.
    pub row: Option<String>,
    /// That row's plugin, if its name is not the row's id.
    #[serde(rename = "use")]
    pub plugin: Option<String>,
    /// The profile that it runs in, unless `--profile` names one.
    pub profile: Option<String>,
    /// Start the whole profile beside that row.
    #[serde(default)]
    pub whole_profile: bool,
    /// What `--help` calls its positional arguments. Without this it takes none.
    pub arguments: Option<String>,
    /// Its own flags.
    #[serde(default, skip_deserializing)]
    #[schemars(!skip_deserializing, with = "std::collections::BTreeMap<String, Flag>")]
    pub flags: Vec<Flag>,
}

/// All that is declared, in order. A later declaration replaces one of the same name.
#[derive(Default)]
pub struct Declarations {
    /// Flags that go with any command.
    pub flags: Vec<Flag>,
    /// The commands.
    pub commands: Vec<CommandDeclaration>,
    /// What config in JSON means.
    pub json: JsonForm,
}

impl Declarations {
    pub(super) fn add(&mut self, document: &Document) -> Result<()> {
        for flag in flags(&document.root)? {
            replace(&mut self.flags, flag, |flag| &flag.name);
        }
        for (name, node) in document.section("commands") {
            name.split(' ').try_for_each(|word| check_name(word, node))?;
            let (name, origin) = (name.clone(), Some(node.origin.clone()));
            let command = CommandDeclaration { name, origin, flags: flags(node)?, ..read(node)? };
            replace(&mut self.commands, command, |command| &command.name);
        }
        if let Some(node) = document.root.get("json") {
            let JsonForm { keys, workspace } = read(node)?;
            self.json.keys.extend(keys);
            self.json.workspace.extend(workspace);
        }
        Ok(())
    }
}

fn flags(parent: &Node) -> Result<Vec<Flag>> {
    let entries = parent.get("flags").map_or(&[][..], Node::entries);
    let flags = entries.iter().map(|(name, node)| {
        let flag = Flag { name: name.clone(), origin: Some(node.origin.clone()), ..read(node)? };
        check_name(name, node)?;
        flag.short.map_or(Ok(()), |short| check_name(&short.to_string(), node))?;
        Ok(flag)
    });
    flags.collect()
}

fn read<T: serde::de::DeserializeOwned>(node: &Node) -> Result<T> {
    // A command's flags are read one by one.
    let own = node.entries().iter().filter(|(key, _)| key != "flags");
    T::deserialize(Value::from_iter(own.map(|(key, node)| (key, node.to_json()))))
        .map_err(|error| Error::config(error.to_string()).at(&node.origin))
}

fn check_name(name: &str, node: &Node) -> Result<()> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '-';
    if name.starts_with(|first: char| first != '-') && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error::config(format!("{name:?} can't name a flag or a command"))
        .at(&node.origin)
        .remedy("use letters, digits and inner hyphens"))
}

fn replace<T>(all: &mut Vec<T>, new: T, name: impl Fn(&T) -> &String) {
    match all.iter_mut().find(|old| name(old) == name(&new)) {
        Some(old) => *old = new,
        None => all.push(new),
    }
}
