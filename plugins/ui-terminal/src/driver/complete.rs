//! Finds what the composer can complete. It filters and ranks them itself.

use std::collections::BTreeSet;

use harness_composer::{Candidate, Completing};
use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Glob};
use harness_seams::slash;

use crate::mail::News;

pub async fn candidates(cx: Context, kind: Completing, query: String) -> News {
    let found = match &kind {
        Completing::Command => commands(&cx).await.map(|all| (all, false)),
        Completing::Argument(name) => arguments(&cx, name).await.map(|all| (all, false)),
        Completing::File => files(&cx, &query).await,
    };
    let (candidates, is_partial) = found.unwrap_or_default();
    News::Candidates { kind, candidates, is_partial }
}

async fn commands(cx: &Context) -> Result<Vec<Candidate>> {
    let mut commands = slash::all(cx).await?;
    // A slash and Enter runs the first.
    commands.sort_by_key(|command| command.name != "help");
    let commands = commands.into_iter();
    Ok(commands.map(|command| Candidate { text: command.name, detail: command.help }).collect())
}

async fn arguments(cx: &Context, name: &str) -> Result<Vec<Candidate>> {
    let command = slash::all(cx).await?.into_iter().find(|command| command.name == name);
    let Some(complete) = command.and_then(|command| command.complete) else {
        return Ok(Vec::new());
    };
    let choices = complete.call(cx, &()).await?.into_iter();
    Ok(choices.map(|choice| Candidate { text: choice.label, detail: choice.detail }).collect())
}

/// In a tree too large for one reply, those that `query` points to are added.
async fn files(cx: &Context, query: &str) -> Result<(Vec<Candidate>, bool)> {
    let fs = cx.service::<Fs>();
    let mut found = fs.glob(Glob::new("*")).await?;
    if found.more && !query.is_empty() {
        let (folder, name) = query.rsplit_once('/').unwrap_or(("", query));
        let name = String::from_iter(name.chars().map(|each| match each {
            _ if each.is_ascii_alphabetic() => {
                format!("[{}{}]", each.to_ascii_lowercase(), each.to_ascii_uppercase())
            }
            _ if each.is_alphanumeric() => each.into(),
            _ => "?".into(),
        }));
        let pattern =
            if name.is_empty() { "*".into() } else { format!("**/{{*{name}*,{name}*/*}}") };
        found.items.extend(
            fs.glob(Glob::new(pattern).path(folder)).await.into_iter().flat_map(|it| it.items),
        );
    }
    let folders =
        found.items.iter().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..=at]));
    let paths = BTreeSet::from_iter(folders.chain(found.items.iter().map(String::as_str)));
    let candidates =
        paths.into_iter().map(|path| Candidate { text: path.into(), detail: String::new() });
    Ok((candidates.collect(), found.more))
}
