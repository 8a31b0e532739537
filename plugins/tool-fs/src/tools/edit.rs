//! `edit_file`.

use std::iter;

use harness_sdk::prelude::*;
use harness_seams::fs::{Expect, Fs, MAX_BYTES, Read, Write};
use harness_seams::tools::Output;

use super::Call;
use crate::names::advise;
use crate::text::document::{Document, MAX_CHANGES, plain};
use crate::text::{diff, nearest};
use crate::words::{count, invalid, line_list, size};

/// The tool's name.
pub const NAME: &str = "edit_file";

/// Replace exact text in a file that you have read. The file keeps its encoding and line ends.
#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    /// Must occur once, whitespace included. No line numbers.
    old_text: String,
    new_text: String,
    /// Replace every occurrence.
    #[serde(default)]
    replace_all: bool,
}

/// A change that is ready to be written.
pub struct Revision {
    /// The file's new contents.
    pub bytes: Vec<u8>,
    /// What the model is told.
    pub summary: String,
    /// For front ends, if the old file was text.
    pub diff: Option<String>,
}

impl Revision {
    /// Writes it, and counts the result as seen.
    pub async fn commit(self, call: &Call, path: &str, expect: Expect) -> Result<Output> {
        let file = call.service::<Fs>().write(Write::new(path, self.bytes, expect)).await?;
        let mut output = call.config().record(call, self.summary, &file.path, &file.version);
        if let Some(diff) = self.diff {
            output.details["diff"] = diff.into();
        }
        Ok(output)
    }
}

/// Runs the tool.
pub async fn run(call: Call, args: Args) -> Result<Output> {
    let (fs, path) = (call.service::<Fs>(), args.path.clone());
    if args.old_text.is_empty() {
        let remedy = "give the text to replace, or use `write_file` for a whole file";
        return Err(invalid("Nothing changed: `old_text` is empty", remedy));
    }
    let file = advise(&fs, &path, fs.read(Read::new(&path).versioned(true)).await).await?;
    if !file.is_whole() {
        let (has, most) = (size(file.size), MAX_BYTES >> 20);
        let message = format!("Nothing changed: `{path}` has {has}, over the limit of {most} MiB");
        return Err(invalid(message, "change it with a command such as `sed`"));
    }
    call.config().require_seen(&call, &path, &file).await?;
    let revision = call.blocking(move || revise(&file.bytes, &args)).await?;
    revision.commit(&call, &path, Expect::Version(file.version)).await
}

fn revise(bytes: &[u8], args: &Args) -> Result<Revision> {
    let path = &args.path;
    let document = Document::open(bytes).ok_or_else(|| {
        invalid(format!("Nothing changed: `{path}` is a binary file"), "change it with a command")
    })?;
    let old = plain(&args.old_text);
    if old == plain(&args.new_text) {
        let apart =
            if args.old_text == args.new_text { "" } else { " but for line ends, which are kept" };
        let message = format!("Nothing changed: `old_text` and `new_text` are the same{apart}");
        return Err(invalid(message, "put the text that you want in `new_text`"));
    }
    let places = places(&document, &old, args)?;
    let changed = document.replace(&places, &old, &args.new_text).map_err(|it| it.at(path))?;
    let lines = line_list(document.lines_of(places.iter().copied()));
    Ok(Revision {
        bytes: changed.bytes,
        summary: format!("Edited `{path}`: {} ({lines}).", count(places.len(), "replacement")),
        diff: Some(diff::unified(path, document.text(), &changed.text)),
    })
}

/// Where to put the new text.
fn places(document: &Document<'_>, old: &str, args: &Args) -> Result<Vec<usize>> {
    let text = &document.plain;
    let mut places: Vec<_> =
        text.match_indices(old).map(|(at, _)| at).take(MAX_CHANGES + 1).collect();
    let Some(&first) = places.first() else { return Err(no_match(document, old, args)) };
    if args.replace_all {
        return Ok(places);
    }
    if places.len() == 1 {
        // A second match that overlaps the first is as much of a doubt.
        let next = text.ceil_char_boundary(first + 1);
        places.extend(text[next..].find(old).map(|distance| next + distance));
    }
    if places.len() == 1 {
        return Ok(places);
    }
    let (many, lines) = (places.len(), line_list(document.lines_of(places.into_iter())));
    let many = if many > MAX_CHANGES { format!("over {MAX_CHANGES}") } else { many.to_string() };
    Err(invalid(
        format!("Nothing changed: `old_text` matches {many} places in `{}` ({lines})", args.path),
        "include more of the surrounding text, or set `replace_all`",
    ))
}

fn no_match(document: &Document<'_>, old: &str, args: &Args) -> Error {
    let mut message = format!("Nothing changed: `old_text` is not in `{}`.", args.path);
    let new = plain(&args.new_text);
    // Text that is there once, and is not just a part of the old, suggests a repeated edit.
    if let Some(at) = document.plain.find(&new)
        && document.plain.rfind(&new) == Some(at)
        && !old.contains(&new)
    {
        let line = line_list(document.lines_of(iter::once(at)));
        message += &format!(" `new_text` is there already, at {line}.");
    }
    match nearest::find(document, old) {
        Some(near) => invalid(
            format!("{message} {}:{}", near.cause, near.excerpt),
            "copy the text exactly, without the number and tab that start each line",
        ),
        None => invalid(message, "read the file again, and copy the text exactly"),
    }
}
