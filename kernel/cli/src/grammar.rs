//! The command line's grammar: the launcher's own words, and those that bundles declare.

use clap::{Arg, ArgAction, Command, value_parser};
use harness_kernel::compose::{CommandDeclaration, Declarations, Flag};
use harness_sdk::command::MAIN;
use harness_sdk::{Error, Result};

pub const DEFAULT_PROFILE: &str = "coding";
/// The id of every command's positional arguments. No flag can have a space in its name.
pub const POSITIONALS: &str = "positional arguments";

/// Only the subcommands whose first word `is_wanted` get their flags, since a run uses at most one.
pub fn build(
    declarations: &Declarations,
    profiles: &[String],
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Command> {
    let mut root = launcher(profiles);
    for flag in &declarations.flags {
        let is_global = !flag.repeat || flag.value.is_none();
        let argument = free(argument(flag), flag, &root)?;
        root = root.arg(argument.global(is_global).help_heading("Options of the profile"));
    }
    let globals = root.clone();
    for declared in &declarations.commands {
        let words: Vec<&str> = declared.name.split(' ').filter(|_| declared.name != MAIN).collect();
        let flags = if words.first().is_none_or(|first| is_wanted(first)) {
            &declared.flags[..]
        } else {
            &[]
        };
        root = nest(root, &words, &mut |command| fill(command, declared, flags, &globals))?;
    }
    let is_list = |flag: &&Arg| matches!(flag.get_action(), ArgAction::Append);
    let lists: Vec<_> = globals.get_arguments().filter(is_list).cloned().collect();
    for child in root.get_subcommands_mut().filter(|child| is_wanted(child.get_name())) {
        *child = repeated(&lists, std::mem::take(child));
    }
    Ok(summed_up(root))
}

/// Gives `flags` to `command` and all below it. With clap's globals, a value that follows a subcommand would
/// hide those before it.
fn repeated(flags: &[Arg], mut command: Command) -> Command {
    for child in command.get_subcommands_mut() {
        *child = repeated(flags, std::mem::take(child));
    }
    command.args(flags)
}

/// A group that has no help of its own lists its commands.
fn summed_up(mut command: Command) -> Command {
    for child in command.get_subcommands_mut() {
        *child = summed_up(std::mem::take(child));
    }
    let names = Vec::from_iter(command.get_subcommands().map(Command::get_name)).join(", ");
    if command.get_about().is_some() { command } else { command.about(names) }
}

fn launcher(profiles: &[String]) -> Command {
    let option = |name: &'static str, value: &'static str| {
        Arg::new(name).long(name).value_name(value).global(true).help_heading("Launcher options")
    };
    let path = value_parser!(std::path::PathBuf);
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print a JSON array");
    let show = Command::new("show").about("Print the composed rows, and where each value was set");
    let list = Command::new("list").about("Start the profile's plugins and list them").arg(&json);
    let target = |value| Arg::new(POSITIONALS).value_name(value).required(true);
    let inspect = Command::new("inspect")
        .about("Print a plugin's manifest and config keys, and what it registers")
        .args([target("ROW|NAME|PATH"), json.clone().help("Print a JSON object")]);
    let descriptor = Arg::new("fd").long("fd").value_name("N");
    let serve = Command::new("serve")
        .about("Run one library plugin as a process plugin, as `isolate` does")
        .arg(target("NAME|PATH"))
        .arg(descriptor.help("Talk on this socket [default: standard input and output]"));
    let doctor = Command::new("doctor").about("Say what is in force, and what is wrong").arg(json);
    let revoke = Arg::new("revoke").long("revoke").action(ArgAction::SetTrue).help("Take it back");
    let trust = Command::new("trust").about("Let this workspace's own config take effect");
    let shell = target("SHELL").value_parser(value_parser!(clap_complete::Shell));
    let completions =
        Command::new("completions").about("Print a script that has a shell complete this command");
    Command::new("harness")
        .bin_name("harness")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .args_override_self(true)
        .disable_help_subcommand(true)
        .args([
            option("profile", "NAME").help(format!(
                "A profile's name ({}) or file [default: {DEFAULT_PROFILE}]",
                profiles.join(", ")
            )),
            option("workspace", "DIR")
                .short('C')
                .value_parser(path.clone())
                .help("Work in this folder"),
            option("config", "FILE")
                .short('c')
                .value_parser(path.clone())
                .global(false)
                .action(ArgAction::Append)
                .help("Lay this TOML or JSON config file over the others"),
            option("set", "ROW.KEY=VALUE")
                .action(ArgAction::Append)
                .global(false)
                .help("Set one config value"),
            option("verbose", "")
                .short('v')
                .value_name(None)
                .action(ArgAction::Count)
                .help("Show diagnostics from every plugin; twice for more"),
            option("log-file", "FILE").value_parser(path).help("Append diagnostics to this file"),
        ])
        .subcommand(group("config").about("Inspect the configuration").subcommand(show))
        .subcommand(
            group("plugins")
                .about("Make, install and inspect plugins")
                .subcommands([list, inspect, serve]),
        )
        .subcommands([completions.arg(shell), doctor, trust.arg(revoke)])
}

fn group(name: &str) -> Command {
    Command::new(name.to_owned()).subcommand_required(true).arg_required_else_help(true)
}

/// Applies `fill` to the subcommand that `words` lead to, making the missing ones.
fn nest(
    mut parent: Command,
    words: &[&str],
    fill: &mut dyn FnMut(Command) -> Result<Command>,
) -> Result<Command> {
    let [word, rest @ ..] = words else { return fill(parent) };
    if parent.find_subcommand(word).is_none() {
        parent = parent.subcommand(group(word));
    }
    if let Some(child) = parent.find_subcommand_mut(word) {
        *child = nest(std::mem::take(child), rest, fill)?;
    }
    Ok(parent)
}

fn fill(
    mut command: Command,
    declared: &CommandDeclaration,
    flags: &[Flag],
    globals: &Command,
) -> Result<Command> {
    command =
        command.about(&declared.help).subcommand_required(false).arg_required_else_help(false);
    for flag in flags {
        let argument = free(free(argument(flag), flag, globals)?, flag, &command)?;
        command = command.arg(argument);
    }
    let positionals = |name| Arg::new(POSITIONALS).value_name(name).action(ArgAction::Append);
    Ok(command.args(declared.arguments.as_ref().map(positionals)))
}

fn argument(flag: &Flag) -> Arg {
    let argument = Arg::new(&flag.name).long(&flag.name).short(flag.short).help(&flag.help);
    let Some(value) = &flag.value else { return argument.action(ArgAction::SetTrue) };
    argument
        .value_name(value)
        .allow_negative_numbers(true)
        .num_args(usize::from(!flag.value_optional)..=1)
        .action(if flag.repeat { ArgAction::Append } else { ArgAction::Set })
}

/// clap panics on a name that is taken. A letter that is taken is only left out.
fn free(argument: Arg, flag: &Flag, command: &Command) -> Result<Arg> {
    let own = command.get_arguments().map(|other| (other.get_id().as_str(), other.get_short()));
    let taken = Vec::from_iter(own.chain([("help", Some('h')), ("version", Some('V'))]));
    let clash = |cause: String| flag.origin.iter().fold(Error::config(cause), Error::at);
    if taken.iter().any(|(long, _)| *long == flag.name) {
        return Err(
            clash(format!("the flag `--{}` is taken", flag.name)).remedy("choose another name")
        );
    }
    let Some((other, Some(letter))) = taken.iter().find(|it| it.1.is_some() && it.1 == flag.short)
    else {
        return Ok(argument);
    };
    let cause = format!("`-{letter}` stands for `--{other}`, and so not for `--{}`", flag.name);
    tracing::warn!("{}", clash(cause).remedy("choose another `short`"));
    Ok(argument.short(None))
}
