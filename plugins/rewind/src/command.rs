//! `sessions rewind`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;

use harness_front::seat::as_bad_usage;
use harness_sdk::command::{Invocation, print, printable};
use harness_sdk::prelude::*;
use harness_seams::scope::{HIDDEN, HIDDEN_GLOBS, PROTECTED, PROTECTED_GLOBS};
use harness_seams::scope::{READABLE, ScopeExt, WRITABLE, Workspace};
use harness_seams::session::{Open, Session};

use crate::events::Part;
use crate::rewind::{Goal, Rewind};
use crate::timeline::{Record, Timeline};
use crate::{Config, report};

pub async fn run(cx: Context, config: Arc<Config>, invocation: Invocation) -> Result<u8> {
    let [id] = invocation.arguments.as_slice() else {
        return Err(Error::config("this command takes one session's id")
            .remedy("`harness sessions list` shows the ids"));
    };
    let (goal, part) = asked(&invocation)?;
    // A dry run only reads, so the session may be in use.
    if invocation.flags.contains_key("dry-run") {
        return act(&cx, &config, &invocation, (id, goal, part)).await;
    }
    let opened = cx.service::<Session>().open(Open::new().id(id.clone())).await;
    let opened = opened.map_err(as_bad_usage)?;
    let cx = cx.narrow(&opened.scope())?;
    let status = act(&cx, &config, &invocation, (&opened.id, goal, part)).await;
    let closed = cx.service::<Session>().close(()).await;
    status.and_then(|status| closed.map(|()| status))
}

async fn act(
    cx: &Context,
    config: &Config,
    invocation: &Invocation,
    (id, goal, part): (&str, Goal, Part),
) -> Result<u8> {
    let has = |flag: &str| invocation.flags.contains_key(flag);
    let timeline = Timeline::read(cx, Some(id.into())).await.map_err(as_bad_usage)?;
    let rewind = Rewind::new(&timeline, goal, part, has("force"))?;
    let cx = &cx.narrow(&reaching(cx, rewind.records).await?)?;
    let effects = rewind.preview(cx, config).await?;
    let asks = !has("yes") && io::stdin().is_terminal() && io::stdout().is_terminal();
    if asks || has("dry-run") {
        let diff = report::diff(&effects).replace("\r\n", "\n");
        print(&format!("{}{}", printable(&diff), report::preview(cx, &rewind, &effects)))?;
        if has("dry-run") {
            return Ok(0);
        }
        if !agrees(cx).await? {
            return print("Nothing was rewound.\n").map(|()| 1);
        }
    }
    let effects = rewind.apply(cx, config).await?;
    let mut text = report::outcome(cx, &rewind, &effects);
    if let Some(turn) = rewind.turn.map(|turn| turn.number) {
        if report::has_skipped(&effects) && !rewind.force {
            text += &format!("`--turn {turn} --files --force` overwrites what was skipped.\n");
        }
        text += &format!("`harness sessions rewind {id} --undo` takes this back.\n");
    }
    print(&text)?;
    Ok(effects.values().any(|restored| !restored.failed.is_empty()).into())
}

fn asked(invocation: &Invocation) -> Result<(Goal, Part)> {
    let has = |flag: &str| invocation.flags.contains_key(flag);
    if let Some(flag) =
        ["turn", "files", "conversation"].into_iter().find(|it| has("undo") && has(it))
    {
        return Err(Error::config(format!(
            "`--undo` takes back all that the rewind did, so it has no `--{flag}`"
        )));
    }
    let goal = match invocation.flags.get("turn").and_then(Value::as_str) {
        Some(text) => Goal::Turn(text.parse().map_err(|_| {
            Error::config(format!("`--turn` must be a turn's number, from 1, but is `{text}`"))
                .remedy("`harness sessions show` numbers the turns")
        })?),
        None if has("undo") => Goal::Undo,
        None => Goal::LastTurn,
    };
    let part = match (has("files"), has("conversation")) {
        (true, false) => Part::Files,
        (false, true) => Part::Conversation,
        _ => Part::Both,
    };
    Ok((goal, part))
}

/// Today's scope, moved to the folders that the session worked in.
async fn reaching(cx: &Context, records: &[Record]) -> Result<Scope> {
    let folders: BTreeSet<&String> = records.iter().flat_map(|it| it.stretches.keys()).collect();
    if folders.is_empty() {
        return Ok(Scope::default());
    }
    let today = cx.service::<Workspace>().scope(()).await?;
    let writable = folders.iter().copied().filter(|_| !today.writable().is_empty());
    let mut scope =
        today.clone().grant(READABLE, folders.iter().copied()).grant(WRITABLE, writable);
    // What is barred in the current folder is barred in each of those too.
    for bar in [HIDDEN, HIDDEN_GLOBS, PROTECTED, PROTECTED_GLOBS] {
        let here = Path::new(today.workspace()?);
        let inside =
            today.barred(bar).iter().filter_map(|it| Path::new(it).strip_prefix(here).ok());
        let is_glob = [HIDDEN_GLOBS, PROTECTED_GLOBS].contains(&bar);
        let moved = inside.flat_map(|rest| {
            folders.iter().map(move |folder| {
                format!(
                    "{}/{}",
                    if is_glob { literal(folder) } else { (*folder).clone() },
                    rest.display()
                )
            })
        });
        scope.bars.entry(bar.into()).or_default().extend(moved);
    }
    Ok(scope)
}

/// A glob that matches only this folder.
fn literal(folder: &str) -> String {
    let escape = |it: char| "*?[]{}\\".contains(it).then_some('\\');
    folder.chars().flat_map(|it| escape(it).into_iter().chain([it])).collect()
}

async fn agrees(cx: &Context) -> Result<bool> {
    print("Rewind? [y/N] ")?;
    let answer = cx.blocking(|| Ok(io::stdin().lines().next().transpose()?.unwrap_or_default()));
    let answer = cx.unless_cancelled(answer).await??;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
