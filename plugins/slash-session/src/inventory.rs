//! `/help`, `/tools` and `/plugins`: what this profile has.

use std::collections::BTreeMap;
use std::fmt::Write;

use harness_sdk::command::columns;
use harness_sdk::host::{Host, Row};
use harness_sdk::prelude::*;
use harness_seams::slash::{self, Command, SHELL};
use harness_seams::tools::{DISCOVERY, NAMESPACE_SEPARATOR, State, Tools};

use crate::text::gist;

const LINE: usize = 79;
/// A longer one gets a line of its own, so that it does not push every help aside.
const USAGE_WIDTH: usize = 24;
const WHY_WIDTH: usize = 48;

pub async fn help(cx: Context, _: Arc<NoConfig>, _: String) -> Result<String> {
    let usage = |command: &Command| match command.name == SHELL {
        true => format!("!{}", command.arguments),
        false => gist(&format!("/{} {}", command.name, command.arguments), LINE),
    };
    let commands = slash::all(&cx).await?;
    let widths = commands.iter().map(|command| usage(command).chars().count());
    let width = widths.filter(|width| *width <= USAGE_WIDTH).max().unwrap_or(0);
    let mut text = String::new();
    for command in &commands {
        let mut usage = usage(command);
        if usage.chars().count() > width {
            text += &(std::mem::take(&mut usage) + "\n");
        }
        for line in fill(gist(&command.help, 2 * LINE).split(' '), LINE - width - 2) {
            let line = format!("{:width$}  {line}", std::mem::take(&mut usage));
            writeln!(text, "{}", line.trim_end())?;
        }
    }
    Ok(text)
}

pub async fn tools(cx: Context, _: Arc<NoConfig>, _: String) -> Result<String> {
    let mut tools = cx.service::<Tools>().survey(()).await?;
    if tools.is_empty() {
        return Ok("This profile has no tools.".into());
    }
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.state));
    let mut deferred = BTreeMap::<String, usize>::new();
    for tool in tools.extract_if(.., |tool| tool.deferred && !tool.full_name.is_empty()) {
        let namespace = tool.full_name.split(NAMESPACE_SEPARATOR).next().unwrap_or_default();
        *deferred.entry(format!("{namespace}{NAMESPACE_SEPARATOR}*")).or_default() += 1;
    }
    let lines = tools.iter().map(|tool| {
        let why = gist(tool.reason.trim_start_matches("its own predicate hides it: "), WHY_WIDTH);
        let state = match tool.state {
            State::Executable if tool.name == DISCOVERY[2] => "as the tool that it calls".into(),
            State::Executable => "usually runs unasked".into(),
            State::Callable => "asks first".into(),
            State::Visible => format!("refused: {why}"),
            _ => format!("not offered: {why}"),
        };
        [tool.name.clone(), state]
    });
    let folded =
        deferred.into_iter().map(|(all, count)| [all, format!("{count}, found by a search")]);
    Ok(columns(&Vec::from_iter(lines.chain(folded)))
        + "\n`harness tools explain NAME` says more.\n")
}

pub async fn plugins(cx: Context, _: Arc<NoConfig>, _: String) -> Result<String> {
    let host = cx.service::<Host>();
    let mut rows = host.rows(()).await?;
    // What is amiss comes last, where it stays in view.
    rows.sort_by_key(|row| (row.state != "active", row.state.clone(), row.id.clone()));
    let mut text = format!("Profile: {}\n", gist(&host.about(()).await?.profile, 2 * LINE));
    for group in rows.chunk_by(|one, other| one.state == other.state) {
        write!(text, "\n{} {}:\n", group.len(), group[0].state)?;
        let labels = Vec::from_iter(group.iter().map(label)).join(",\n");
        text.extend(fill(labels.lines(), LINE - 2).iter().map(|line| format!("  {line}\n")));
    }
    Ok(text + "\n`harness plugins list` gives versions, files and errors.\n")
}

fn label(row: &Row) -> String {
    match row.id == row.name {
        true => gist(&row.id, LINE),
        false => gist(&format!("{} ({})", row.id, row.name), LINE),
    }
}

/// As few lines as keep within `width`, with a space between pieces.
fn fill<'a>(pieces: impl Iterator<Item = &'a str>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if line.chars().count() + piece.chars().count() < width => {
                *line += &format!(" {piece}");
            }
            _ => lines.push(piece.into()),
        }
    }
    lines
}
