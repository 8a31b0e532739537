//! What the model gets of a skill: its instructions, and the other files in its folder.

use std::path::{Component, Path, PathBuf};

use futures::future::{join_all, try_join_all};
use harness_guidance::{Files, Portion, Side};
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Expect, Fs, Kind, Write};
use harness_seams::scope::{DATA, DATA_VARIABLE, WRITABLE};
use harness_seams::tools::ToolUse;

use crate::find::{MAIN_FILE, Recipe};

const MAX_FILE_BYTES: u64 = 40_000;
const MOST_FILES: usize = 500;
const MOST_NAMED: usize = 40;
const MOST_DEEP: usize = 8;
const MAX_COPIED_BYTES: u64 = 16 << 20;
const COPIED_AT_ONCE: usize = 16;

/// `body`, and where the skill's other files are.
pub async fn instructions(cx: &Context, skill: &Recipe, body: &str) -> String {
    let mut text = format!("<skill name=\"{}\">\n{body}\n</skill>", skill.name);
    let Some(folder) = &skill.folder else { return text };
    let files = Files::new(cx, skill.side);
    let others = others(&files, folder).await;
    if others.is_empty() {
        return text;
    }
    let place = match skill.side {
        Side::Workspace => format!("are in {}", files.shown(&folder.to_string_lossy())),
        Side::User => match copy(cx, &files, &skill.name, folder, &others).await {
            Ok(copy) => format!("are copied to {copy} (start a script with its interpreter)"),
            Err(error) => format!("can be read with `skill`, but not run ({})", error.message),
        },
    };
    let names = Vec::from_iter(others.iter().take(MOST_NAMED).map(|(name, _)| name.as_str()));
    text += &format!("\nIts paths are relative to its files, which {place}: {}", names.join(", "));
    if others.len() > MOST_NAMED {
        text += ", and more";
    }
    text
}

/// The read that loading the skill, or its file `name`, comes to. The user's files are beyond rules.
pub async fn claim(cx: &Context, skill: &Recipe, name: Option<&str>) -> Result<Option<Claim>> {
    if skill.side == Side::User {
        return Ok(None);
    }
    let Some(name) = name else { return Claim::read(cx, &skill.path).await.map(Some) };
    let (folder, path) = locate(skill, name)?;
    let claim = Claim::read(cx, &path.to_string_lossy()).await?;
    if lies_in(claim.target.as_ref(), folder) { Ok(Some(claim)) } else { Err(outside(name)) }
}

/// Fails if a link was changed after the call was judged.
pub fn check_claimed(call: &ToolUse, side: Side, real: &str) -> Result<()> {
    if side == Side::User || call.claims.iter().any(|claim| claim.target == real) {
        return Ok(());
    }
    Err(Error::new(code::CONFLICT, "the skill has just changed").remedy("load it again"))
}

/// The skill's folder, and the path of `name` in it.
fn locate<'a>(skill: &'a Recipe, name: &str) -> Result<(&'a Path, PathBuf)> {
    let located = skill.folder.as_deref().map(|folder| (folder, folder.join(name)));
    located.filter(|(folder, path)| lies_in(path, folder)).ok_or_else(|| outside(name))
}

fn outside(name: &str) -> Error {
    Error::new(code::DENIED, format!("`{name}` is not one of the skill's files"))
        .remedy("give a path from the skill's folder, as the skill lists it")
}

/// One of its files, by a path from its folder.
pub async fn file(cx: &Context, call: &ToolUse, skill: &Recipe, name: &str) -> Result<String> {
    let (folder, path) = locate(skill, name)?;
    let files = Files::new(cx, skill.side).cleared_by(call);
    let portion = Portion::start(MAX_FILE_BYTES);
    let read = files.text(&path.to_string_lossy(), portion).await;
    let read = read.map_err(|error| error.context(format_args!("cannot read `{name}`")))?;
    let file =
        read.filter(|file| lies_in(file.path.as_ref(), folder)).ok_or_else(|| outside(name))?;
    check_claimed(call, file.side, &file.path)?;
    Ok(match file.is_cut {
        true => {
            format!("{}\n[Cut: it has {} bytes. Use read_file for more.]", file.text, file.size)
        }
        false => file.text,
    })
}

/// A name that begins with a dot, such as `.env`, is no part of a skill.
fn lies_in(path: &Path, folder: &Path) -> bool {
    let is_plain = |part: Component<'_>| !part.as_os_str().as_encoded_bytes().starts_with(b".");
    path.strip_prefix(folder).is_ok_and(|below| below.components().all(is_plain))
}

/// Each regular file's path from the folder, and its size. Those nearest the top come first.
async fn others(files: &Files, folder: &Path) -> Vec<(String, u64)> {
    let (mut found, mut level) = (Vec::new(), vec![String::new()]);
    let mut folders_left = MOST_FILES;
    for _ in 0..MOST_DEEP {
        let paths = level.iter().map(|below| folder.join(below).to_string_lossy().into_owned());
        let lists = paths.map(|path| async move { files.list(&path).await.unwrap_or_default() });
        let lists = join_all(lists.collect::<Vec<_>>()).await;
        for (below, entries) in std::mem::take(&mut level).into_iter().zip(lists) {
            for entry in entries {
                let path = format!("{below}{}", entry.name);
                match entry.kind {
                    Kind::File if path != MAIN_FILE => found.push((path, entry.size)),
                    Kind::Folder if !matches!(&*entry.name, "node_modules" | "__pycache__") => {
                        level.push(path + "/");
                    }
                    _ => {}
                }
            }
        }
        level.truncate(if found.len() > MOST_FILES { 0 } else { folders_left });
        folders_left -= level.len();
    }
    found
}

/// Commands can't reach the user's folders: those are hidden, or on another machine.
async fn copy(
    cx: &Context,
    files: &Files,
    name: &str,
    folder: &Path,
    others: &[(String, u64)],
) -> Result<String> {
    let size: u64 = others.iter().map(|(_, size)| size).sum();
    if others.len() > MOST_FILES || size > MAX_COPIED_BYTES {
        let megabytes = MAX_COPIED_BYTES >> 20;
        return Err(Error::failed(format!("it has over {MOST_FILES} files or {megabytes} MiB")));
    }
    let read_only = || Error::failed("nothing may be written");
    let data = cx.label(DATA).ok_or_else(read_only)?;
    // So that no link in the old copy leads a write out of the agent's folder.
    let cx = cx.narrow(&Scope::default().grant(WRITABLE, [&data])).map_err(|_| read_only())?;
    let (fs, target) = (&cx.service::<Fs>(), &format!("{data}/skills/{name}"));
    for batch in others.chunks(COPIED_AT_ONCE) {
        let copies = batch.iter().map(|(below, size)| async move {
            let source = folder.join(below).to_string_lossy().into_owned();
            let chunk = files.bytes(&source, Portion::start(*size)).await?;
            let Some(chunk) = chunk.filter(|chunk| lies_in(chunk.path.as_ref(), folder)) else {
                return Ok(());
            };
            let path = format!("{target}/{below}");
            // A write waits for the disk, and a read does not.
            if fs.read_bytes(&path).await.is_ok_and(|old| old[..] == chunk.bytes[..]) {
                return Ok(());
            }
            fs.write(Write::new(path, chunk.bytes, Expect::Anything)).await.map(drop)
        });
        try_join_all(copies.collect::<Vec<_>>()).await?;
    }
    Ok(format!("${DATA_VARIABLE}/skills/{name}"))
}
