//! `list_dir`, `file_info` and `delete_file`.

use std::fmt::Write;

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Kind, List, Read, Remove, Stat};
use harness_seams::tools::Output;

use super::{Call, MAX_RESULT_BYTES, summed};
use crate::change::Change;
use crate::names::{advise, show};
use crate::text::document::Document;
use crate::text::format::Format;
use crate::words::{count_as, size, unless_lost};

const MAX_ENTRIES: usize = 1000;
const HEAD_BYTES: u64 = 1 << 20;
/// A larger file is deleted without a diff.
const MAX_DIFFED_BYTES: u64 = 4 << 20;

/// List one folder, hidden and ignored entries included.
#[derive(Deserialize, JsonSchema)]
pub struct ListArgs {
    /// Default: the workspace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    path: String,
}

/// Runs `list_dir`.
pub async fn list(call: Call, ListArgs { path }: ListArgs) -> Result<Output> {
    let fs = call.service::<Fs>();
    let listing = advise(&fs, &path, fs.list(List::new(&path).limit(MAX_ENTRIES)).await).await?;
    let (mut text, mut shown) = (String::new(), 0);
    for entry in &listing.entries {
        let name = show(&entry.name);
        let line = match entry.kind {
            Kind::Folder => format!("{name}/\n"),
            Kind::File => format!("{name} ({})\n", size(entry.size)),
            Kind::Link => format!("{name} -> {}\n", show(entry.target.as_deref().unwrap_or("?"))),
            _ => format!("{name} (special)\n"),
        };
        if text.len() + line.len() > MAX_RESULT_BYTES {
            break;
        }
        text += &line;
        shown += 1;
    }
    match listing.total {
        0 => text.push_str("[The folder is empty.]"),
        total if total > shown => {
            write!(text, "[The first {shown} of {total} entries. Find others with `glob`.]")?;
        }
        _ => {}
    }
    Ok(summed(text.into(), count_as(listing.total, "entry", "entries")))
}

/// Show a path's type, size, mode, last change and encoding.
#[derive(Deserialize, JsonSchema)]
pub struct InfoArgs {
    path: String,
}

/// Runs `file_info`.
pub async fn info(call: Call, InfoArgs { path }: InfoArgs) -> Result<Output> {
    let fs = call.service::<Fs>();
    let facts = advise(&fs, &path, fs.stat(Stat::new(&path)).await).await?;
    let mut text = format!("path: {}\ntype: {}\n", show(&facts.path), noun(facts.kind));
    if let Some(target) = &facts.target {
        let state = if facts.kind == Kind::Link { ", which does not exist" } else { "" };
        writeln!(text, "link to: {}{state}", show(target))?;
    }
    if facts.kind == Kind::File {
        writeln!(text, "size: {}", size(facts.size))?;
        // The rest is worth having even if the file can't be read.
        if let Ok(head) = fs.read(Read::new(&path).limit(HEAD_BYTES)).await {
            let format = Format::of(&head.bytes);
            writeln!(text, "content: {}", format.map_or("binary".into(), |it| it.to_string()))?;
        }
    }
    if let Some(mode) = facts.mode {
        writeln!(text, "mode: {mode:03o}")?;
    }
    if let Some(Ok(time)) = facts.modified.map(jiff::Timestamp::from_second) {
        writeln!(text, "modified: {time}")?;
    }
    let summary = if facts.kind == Kind::File { size(facts.size) } else { noun(facts.kind).into() };
    Ok(summed(text.into(), summary))
}

/// Delete a file, a link (not its target) or an empty folder.
#[derive(Deserialize, JsonSchema)]
pub struct DeleteArgs {
    path: String,
}

/// Runs `delete_file`.
pub async fn delete(call: Call, DeleteArgs { path }: DeleteArgs) -> Result<Output> {
    let fs = call.service::<Fs>();
    let change = loss(&call, &path).await;
    let removed =
        advise(&fs, &path, unless_lost(&path, fs.remove(Remove::new(&path)).await)).await?;
    let text = format!("Deleted the {} `{path}`.", noun(removed.kind));
    let mut details = json!({ "path": removed.path, "summary": noun(removed.kind) });
    if let Some(change) = change {
        change.report(&call, &path, &mut details).await;
    }
    Ok(Output::new(text).details(details))
}

/// The diff that [`delete`] would make.
pub async fn preview_delete(call: Call, DeleteArgs { path }: DeleteArgs) -> Result<String> {
    match loss(&call, &path).await {
        Some(change) => change.preview(&call, &path).await,
        None => Ok(String::new()),
    }
}

/// The text that would go. A link's target stays, and so is not read.
async fn loss(call: &Call, path: &str) -> Option<Change> {
    let fs = call.service::<Fs>();
    let facts = fs.stat(Stat::new(path)).await.ok()?;
    if facts.kind != Kind::File || facts.target.is_some() || facts.size > MAX_DIFFED_BYTES {
        return None;
    }
    let file = fs.read(Read::new(path).limit(MAX_DIFFED_BYTES)).await.ok()?;
    let open = move || Ok(Document::open(&file.bytes).map(|document| document.plain));
    Some(Change { old: Some(call.blocking(open).await.ok()??), new: None })
}

fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::File => "file",
        Kind::Folder => "folder",
        Kind::Link => "link",
        _ => "special file",
    }
}
