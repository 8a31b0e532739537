//! `completions`: a script that has a shell complete the grammar.

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;
use harness_kernel::compose::{Declarations, Flag};
use harness_sdk::Result;
use harness_sdk::command::MAIN;

use crate::grammar;

/// The test in clap_complete's fish script for whether a subcommand is still to come.
const FISH_PARSE: &str = "argparse -s (__fish_harness_global_optspecs) -- $cmd";

/// Its grammar is only described, never parsed with, so what is offered restricts nothing.
pub fn script(shell: Shell, declared: &Declarations, profiles: &[String]) -> Result<String> {
    let Declarations { flags, commands, .. } = declared;
    let mut declared = Declarations {
        flags: flags.clone(),
        commands: commands.clone(),
        ..Declarations::default()
    };
    // zsh would take every word for one of these, and offer no subcommand.
    declared.commands.iter_mut().filter(|it| it.name == MAIN).for_each(|it| it.arguments = None);
    let grammar = hinted(grammar::build(&declared, profiles, &|_| true)?, &[], &declared);
    let mut grammar = grammar.mut_arg("profile", |argument| offering(argument, profiles));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "harness", &mut script);
    // That test fails while a flag lacks its value, which is when one is to be completed.
    let lenient = format!("{FISH_PARSE} 2>/dev/null\n    or {FISH_PARSE} VALUE");
    Ok(String::from_utf8_lossy(&script).replace(FISH_PARSE, &lenient))
}

fn hinted(command: Command, words: &[&str], declared: &Declarations) -> Command {
    let name = if words.is_empty() { MAIN.into() } else { words.join(" ") };
    let own = declared.commands.iter().filter(|it| it.name == name).flat_map(|it| &it.flags);
    let flags = Vec::from_iter(own.chain(&declared.flags));
    let mut command = command.mut_args(|argument| {
        let flag = flags.iter().find(|flag| argument.get_id() == &flag.name);
        hint(argument, flag.copied())
    });
    for child in command.get_subcommands_mut() {
        let word = child.get_name().to_owned();
        *child = hinted(std::mem::take(child), &[words, &[&word]].concat(), declared);
    }
    command
}

/// By what the declaration suggests, or else by what `--help` calls the value.
fn hint(argument: Arg, flag: Option<&Flag>) -> Arg {
    let Some([value]) = argument.get_value_names() else { return argument };
    let forms = Vec::from_iter(value.split('|').map(String::from));
    let has = |form: &str| forms.iter().any(|each| each == form);
    match flag {
        Some(flag) if !flag.suggests.is_empty() => offering(argument, &flag.suggests),
        _ if !argument.get_possible_values().is_empty() => argument,
        _ if forms.len() > 1 && !value.contains(char::is_uppercase) => offering(argument, &forms),
        _ if has("DIR") => argument.value_hint(ValueHint::DirPath),
        _ if has("FILE") => argument.value_hint(ValueHint::FilePath),
        _ if has("PATH") || flag.is_some_and(|it| it.path) => {
            argument.value_hint(ValueHint::AnyPath)
        }
        // With nothing to offer for it, zsh would list a flag but not insert it.
        _ if argument.is_positional() => argument,
        _ => argument.value_hint(ValueHint::Other),
    }
}

/// The words go into a script unquoted, and a profile's is any file's name.
fn offering(argument: Arg, words: &[String]) -> Arg {
    let is_plain = |it: char| it.is_alphanumeric() || "-_.+/".contains(it);
    let words = words.iter().filter(|word| word.chars().all(is_plain)).cloned();
    argument.value_parser(PossibleValuesParser::new(words))
}
