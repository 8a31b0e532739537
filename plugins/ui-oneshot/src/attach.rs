//! `--attach`: files that join the user's message.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::media::{MAX_RAW_BYTES, Preparer, Raw, sniff};
use harness_seams::message::{Message, Part, Role, Text};

const MAX_FILES: usize = 100;
/// Below the 32 MB that providers take in one request. Images and PDFs count as they are sent.
const MAX_TOTAL_BYTES: usize = 24 << 20;

/// The prompt followed by the attached files; `None` if there is neither.
pub async fn message(
    cx: &Context,
    invocation: &Invocation,
    prompt: Option<String>,
) -> Result<Option<Message>> {
    let given = invocation.flags.get("attach").and_then(Value::as_array);
    let paths: Vec<&str> = given.into_iter().flatten().filter_map(Value::as_str).collect();
    if paths.len() > MAX_FILES {
        return Err(too_much(&format!("more than {MAX_FILES} files are attached")));
    }
    let mut parts = Vec::from_iter(prompt.map(|prompt| Part::Text(Text::new(prompt))));
    let mut total = 0;
    for path in paths {
        let refuse = |error: Error| error.context("cannot attach the file").recode(code::CONFIG);
        let (part, bytes) = part(cx, path).await.map_err(|error| refuse(error).at(path))?;
        total += bytes;
        if total > MAX_TOTAL_BYTES {
            let cause = format!("the attachments come to more than {} MiB", MAX_TOTAL_BYTES >> 20);
            return Err(too_much(&cause).at(path));
        }
        parts.push(part);
    }
    Ok((!parts.is_empty()).then(|| Message::new(Role::User, parts)))
}

/// One file, and how many bytes it adds to a request.
async fn part(cx: &Context, path: &str) -> Result<(Part, usize)> {
    let owned = path.to_owned();
    let bytes = cx.unless_cancelled(cx.blocking(move || read(Path::new(&owned)))).await??;
    if sniff(&bytes).is_some() {
        let media = cx.service::<Preparer>().prepare(Raw::new(path, bytes)).await?.media;
        let size = media.data.len();
        return Ok((Part::Media(media), size));
    }
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(&bytes);
    if had_errors || text.contains('\0') {
        return Err(Error::config("it is no PNG, JPEG, GIF, WebP or PDF, nor Unicode text")
            .remedy("convert it, or leave it out and name it in the prompt"));
    }
    let text = format!("\n\n<file name={}>\n{}\n</file>", json!(path), text.trim_end());
    let size = text.len();
    Ok((Part::Text(Text::new(text)), size))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_RAW_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::from(error).remedy("give `--attach` the path of a file"))?;
    if bytes.len() as u64 > MAX_RAW_BYTES {
        return Err(too_much(&format!("it has more than {} MiB", MAX_RAW_BYTES >> 20)));
    }
    Ok(bytes)
}

fn too_much(cause: &str) -> Error {
    Error::config(cause).remedy("attach less, and name the rest in the prompt")
}
