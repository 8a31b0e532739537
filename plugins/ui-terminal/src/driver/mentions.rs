//! Attaches the files that a prompt names with `@`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use harness_composer::mentions;
use harness_front::attach::{Attachments, is_media};
use harness_front::reload::Remark;
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, IS_FOLDER, NOT_FOLDER, Read};
use harness_seams::media::{sniff, sniff_audio};
use harness_seams::message::Message;

use crate::mail::{News, Post};

/// The model does better to search a larger one.
const MAX_TEXT_BYTES: u64 = 256 << 10;
/// Pasted code may have any number of words that begin with `@`.
const MAX_MENTIONS: usize = 100;

/// A file that can't be attached stays a name in the text, and the person is told.
pub async fn message(
    cx: &Context,
    text: String,
    flagged: &Invocation,
    news: &Post,
) -> Result<Message> {
    let (mut files, mut seen) = (Attachments::default(), HashSet::new());
    files.add_flagged(cx, flagged).await?;
    let paths = mentions(&text).into_iter().filter(|path| seen.insert(path.clone()));
    let paths = Vec::from_iter(paths.take(MAX_MENTIONS));
    for path in &paths {
        let Err(error) = attach(cx, &mut files, path).await else { continue };
        let is_no_file = [code::NOT_FOUND, IS_FOLDER, NOT_FOLDER].iter().any(|code| error.is(code));
        // `@alice` and the decorators of pasted code were never meant for files.
        if !is_no_file || path.contains(['.', '/']) && !text.contains('\n') {
            let text = format!("@{path} is not attached: {}", error.message);
            let _ = news.unbounded_send(News::Remarks(vec![Remark { text, is_warning: true }]));
        }
    }
    files.after(Some(text)).ok_or_else(|| Error::config("there is no prompt"))
}

async fn attach(cx: &Context, files: &mut Attachments, path: &str) -> Result<()> {
    if let Some(picture) = own_picture(path) {
        return files.add_local(cx, &picture.to_string_lossy()).await;
    }
    let fs = cx.service::<Fs>();
    let start = fs.read(Read::new(path).limit(MAX_TEXT_BYTES)).await?;
    if start.is_whole() {
        files.add(cx, path, &start.bytes).await
    } else if sniff(&start.bytes).or(sniff_audio(&start.bytes)).is_some() {
        files.add(cx, path, &fs.read_bytes(path).await?).await
    } else {
        Err(Error::failed(format!("it has more than {} KiB", MAX_TEXT_BYTES >> 10)))
    }
}

/// A screenshot lies outside the workspace, and on this machine. Any other file goes through `fs`,
/// so that a path in pasted text can't send off a key.
fn own_picture(path: &str) -> Option<PathBuf> {
    let path = match path.strip_prefix("~/") {
        Some(rest) => std::env::home_dir()?.join(rest),
        None => Path::new(path).into(),
    };
    (path.is_absolute() && is_media(&path)).then_some(path)
}
