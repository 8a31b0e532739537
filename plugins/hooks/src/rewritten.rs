//! A formatter changes the file that was just edited. The model is shown how, so that it can go on
//! editing without reading the file again.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::fs::{Chunk, Fs, Read};
use harness_seams::secrets::Secrets;
use harness_seams::tools::Output;
use similar::TextDiff;

const MAX_FILE_BYTES: u64 = 2 << 20;
/// A longer diff would cost more than reading the part that is wanted.
const MAX_DIFF_BYTES: usize = 6000;
const PATIENCE: Duration = Duration::from_millis(500);

/// The file as the model knows it.
pub struct Seen(Chunk);

impl Seen {
    /// A file tool's result names that in its details, which are its record of what has been read.
    pub async fn of(cx: &Context, output: &Output) -> Option<Self> {
        let version = output.details["version"].as_str()?;
        let file = read(cx, output.details["path"].as_str()?).await?;
        (file.version == version).then_some(Self(file))
    }

    /// What to tell the model, if the file has changed.
    pub async fn catch_up(self, cx: &Context, output: &mut Output) -> Option<String> {
        let now = read(cx, &self.0.path).await.filter(|now| now.version != self.0.version)?;
        let diff = diff(cx, &self.0, &now).await.filter(|diff| diff.len() <= MAX_DIFF_BYTES);
        let Some(diff) = diff else {
            return Some(
                "[A hook then rewrote the file. Read it before you edit it again.]".into(),
            );
        };
        output.details["version"] = now.version.into();
        (!diff.is_empty())
            .then(|| format!("[A hook then changed the file, so edit from this:\n{diff}]"))
    }
}

async fn read(cx: &Context, path: &str) -> Option<Chunk> {
    cx.service::<Fs>().read(Read::new(path).limit(MAX_FILE_BYTES).versioned(true)).await.ok()
}

async fn diff(cx: &Context, old: &Chunk, new: &Chunk) -> Option<String> {
    let (old, new) = (shown(cx, old).await?, shown(cx, new).await?);
    let work = move || {
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
        Ok(diff.unified_diff().context_radius(1).to_string())
    };
    cx.blocking(work).await.ok()
}

async fn shown(cx: &Context, file: &Chunk) -> Option<String> {
    let text =
        str::from_utf8(&file.bytes).ok().filter(|text| file.is_whole() && !text.contains('\0'))?;
    cx.service::<Secrets>().masked(&file.path, &text.replace("\r\n", "\n")).await.ok()
}
