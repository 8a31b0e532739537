//! What the command line asks for.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ArgMatches;
use clap::parser::ValueSource;
use harness_kernel::compose::{Flag, JsonForm, Layers, Origin, Setting, Shelf};
use harness_sdk::command::{Invocation, MAIN};
use harness_sdk::{Error, Result};
use serde_json::{Map, Value};

use crate::diagnostics::Wishes;
use crate::grammar::{self, DEFAULT_PROFILE, POSITIONALS};
use crate::{completions, slips};

pub struct Arguments {
    pub layers: Layers,
    pub workspace: Option<PathBuf>,
    pub action: Action,
    pub json_form: JsonForm,
    pub diagnostics: Wishes,
    /// See [`Flag::on_failure`].
    pub on_failure: Option<Map<String, Value>>,
}

pub enum Action {
    Print(String),
    ShowConfig,
    ListPlugins { json: bool },
    Inspect { target: String, json: bool },
    Doctor { json: bool },
    Trust { revoke: bool },
    Run { name: String, row: Option<String>, is_alone: bool, invocation: Invocation },
}

impl Arguments {
    /// Exits by itself for `--help`, `--version` and bad usage.
    pub fn parse(words: &[OsString], shelf: &Shelf) -> Result<Self> {
        let declarations = shelf.declarations(&peek_profile(words))?;
        let profiles: Vec<String> = shelf.profiles().into_iter().collect();
        let is_named = |name: &str| words.iter().any(|word| word == name);
        let mut grammar = grammar::build(&declarations, &profiles, &is_named)?;
        let root = grammar.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
        let levels: Vec<_> =
            std::iter::successors(Some((MAIN, &root)), |(_, parent)| parent.subcommand()).collect();
        let names: Vec<&str> = levels.iter().skip(1).map(|(name, _)| *name).collect();
        let name = if names.is_empty() { MAIN.into() } else { names.join(" ") };
        let matches = levels.last().map_or(&root, |(_, matches)| matches);
        let command = declarations.commands.iter().find(|command| command.name == name);

        let mut settings = Vec::new();
        let mut invocation =
            Invocation::new().arguments(texts(matches, POSITIONALS).unwrap_or_default());
        let mut on_failure = None;
        for flag in
            declarations.flags.iter().chain(command.iter().flat_map(|command| &command.flags))
        {
            let Some(value) = value_of(flag, &levels) else { continue };
            on_failure =
                on_failure.or_else(|| serde_json::from_str(flag.on_failure.as_ref()?).ok());
            match &flag.sets {
                Some(target) => settings.push(setting(flag, target, value)?),
                None => drop(invocation.flags.insert(flag.name.clone(), value)),
            }
        }
        for assignment in all_texts(&levels, "set").unwrap_or_default() {
            settings.push(Setting::parse(&assignment, &Origin::named("--set"))?);
        }

        let json = is_given(matches, "json") || is_given(&root, "json");
        // `--`, or a flag that only the main command has, shows that no subcommand was meant.
        let is_doubtful = invocation.flags.keys().all(|flag| flag == "json");
        if name == MAIN && is_doubtful && !words.iter().any(|word| word == "--") {
            slips::refuse(&invocation.arguments, &grammar)?;
        }
        let shell = matches.try_get_one(POSITIONALS).ok().flatten();
        let action = match name.as_str() {
            "completions" if let Some(&shell) = shell => {
                Action::Print(completions::script(shell, &declarations, &profiles)?)
            }
            "config show" => Action::ShowConfig,
            "plugins list" => Action::ListPlugins { json },
            "plugins inspect" => Action::Inspect { target: invocation.arguments.concat(), json },
            // The launcher has already taken every form of it that works.
            "plugins serve" => {
                return Err(Error::config(
                    "`plugins serve` reads no config, and takes no other flag",
                )
                .remedy("write `harness plugins serve NAME|PATH [--fd N]`, in that order"));
            }
            "doctor" => Action::Doctor { json },
            "trust" => Action::Trust { revoke: is_given(matches, "revoke") },
            _ => {
                let (row, is_alone) = (
                    command.and_then(|it| it.row.clone()),
                    command.is_some_and(|it| !it.whole_profile),
                );
                Action::Run { name, row, is_alone, invocation }
            }
        };
        let files = levels.iter().filter_map(|(_, matches)| matches.get_many("config"));
        let layers = Layers {
            profile: (matches.get_one("profile").or(command.and_then(|it| it.profile.as_ref())))
                .map_or(DEFAULT_PROFILE.into(), String::clone),
            workspace_config: None,
            workspace_json: Vec::new(),
            files: files.flatten().cloned().collect(),
            environment: environment(),
            settings,
            command: command.cloned(),
        };
        let workspace = matches.get_one("workspace").cloned();
        let (verbosity, file) =
            (matches.get_count("verbose"), matches.get_one("log-file").cloned());
        let diagnostics = Wishes { verbosity, file };
        Ok(Self {
            layers,
            workspace,
            action,
            json_form: declarations.json,
            diagnostics,
            on_failure,
        })
    }
}

/// A profile can declare flags, so it must be known before the rest can be parsed.
fn peek_profile(words: &[OsString]) -> String {
    let mut words = words.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--");
    let mut profile = DEFAULT_PROFILE;
    while let Some(word) = words.next() {
        let named =
            if word == "--profile" { words.next() } else { word.strip_prefix("--profile=") };
        profile = named.unwrap_or(profile);
    }
    profile.into()
}

fn environment() -> Vec<(String, String)> {
    let variables = std::env::vars_os();
    variables
        .filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()))
        .collect()
}

fn is_given(matches: &ArgMatches, id: &str) -> bool {
    matches.try_contains_id(id).unwrap_or(false)
        && matches.value_source(id) == Some(ValueSource::CommandLine)
}

fn texts(matches: &ArgMatches, id: &str) -> Option<Vec<String>> {
    let values =
        || matches.try_get_many(id).ok().flatten().into_iter().flatten().cloned().collect();
    is_given(matches, id).then(values)
}

/// Those before a subcommand, and those after it.
fn all_texts(levels: &[(&str, &ArgMatches)], id: &str) -> Option<Vec<String>> {
    let given = levels.iter().filter_map(|(_, matches)| texts(matches, id));
    given.reduce(|earlier, later| [earlier, later].concat())
}

fn value_of(flag: &Flag, levels: &[(&str, &ArgMatches)]) -> Option<Value> {
    let mut texts = all_texts(levels, &flag.name)?;
    for text in texts.iter_mut().filter(|_| flag.path) {
        if let Ok(path) = std::path::absolute(&text) {
            *text = path.display().to_string();
        }
    }
    Some(if flag.repeat { texts.into() } else { texts.pop().map_or(true.into(), Value::from) })
}

fn setting(flag: &Flag, target: &str, value: Value) -> Result<Setting> {
    let origin = Origin::named(&format!("--{}", flag.name));
    match value {
        Value::Array(_) => {
            Setting::list(target, &serde_json::from_value::<Vec<String>>(value)?, &origin)
        }
        Value::String(text) => Setting::text(target, &text, &origin),
        _ => Setting::text(target, "true", &origin),
    }
}
