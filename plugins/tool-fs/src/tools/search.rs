//! `glob` and `grep`.

use harness_sdk::prelude::*;
use harness_sdk::text::counted;
use harness_seams::fs::{Found, Fs, Glob, Grep, Line};
use harness_seams::tools::Output;

use super::{Call, MAX_RESULT_BYTES, summed};
use crate::names::{advise, show};
use crate::words::count_as;

const MAX_PATHS: usize = 500;
const MAX_LINES: usize = 300;
const MAX_CONTEXT: usize = 20;

/// Find files by name, sorted by path. Skips .git and ignored files.
#[derive(Deserialize, JsonSchema)]
pub struct GlobArgs {
    /// Such as `src/**/*.{ts,js}`. Without a `/` it matches at any depth.
    pattern: String,
    /// The folder to search. Default: the workspace.
    path: Option<String>,
}

/// Runs `glob`.
pub async fn glob(call: Call, args: GlobArgs) -> Result<Output> {
    let (fs, path) = (call.service::<Fs>(), args.path.unwrap_or_default());
    let request = Glob::new(args.pattern).path(&path).limit(MAX_PATHS);
    let found = advise(&fs, &path, fs.glob(request).await).await?;
    let lines = found.items.iter().map(|path| name(&call, path));
    Ok(report(
        &call,
        lines,
        true,
        &found,
        "Narrow `pattern` or `path`.",
        counted(found.items.len(), "file"),
    ))
}

/// Search file contents, giving path:line:text. Skips .git, ignored and binary files.
#[derive(Deserialize, JsonSchema)]
pub struct GrepArgs {
    /// A regex as in ripgrep, matched within one line.
    pattern: String,
    /// The file or folder to search. Default: the workspace.
    path: Option<String>,
    /// Only files like this, such as `*.rs`. A leading `!` excludes.
    glob: Option<String>,
    /// The pattern is plain text.
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    /// Lines to show around each match.
    context: Option<usize>,
    /// List only the files' paths.
    #[serde(default)]
    files_only: bool,
}

/// Runs `grep`.
pub async fn grep(call: Call, args: GrepArgs) -> Result<Output> {
    let (fs, path) = (call.service::<Fs>(), args.path.unwrap_or_default());
    let request = Grep::new(args.pattern)
        .path(&path)
        .glob(args.glob)
        .literal(args.literal)
        .ignore_case(args.ignore_case)
        .context(args.context.unwrap_or(0).min(MAX_CONTEXT))
        .first_only(args.files_only)
        .limit(if args.files_only { MAX_PATHS } else { MAX_LINES });
    let found = advise(&fs, &path, fs.grep(request).await).await?;
    let lines = found.items.iter().flat_map(|file| {
        let path = name(&call, &file.path);
        file.lines
            .iter()
            .map(move |it| if args.files_only { path.clone() } else { line(&path, it) })
    });
    let files = counted(found.items.len(), "file");
    let summary =
        match found.items.iter().flat_map(|file| &file.lines).filter(|it| !it.context).count() {
            0 => "no matches".into(),
            _ if args.files_only => files,
            matches => format!("{} in {files}", count_as(matches, "match", "matches")),
        };
    let is_cut = |line: &Line| !args.files_only && line.cut_before + line.cut_after > 0;
    let are_whole = !found.items.iter().flat_map(|file| &file.lines).any(is_cut);
    Ok(report(&call, lines, are_whole, &found, "Narrow `pattern`, `path` or `glob`.", summary))
}

/// A script passes a path on, so for one it is not escaped.
fn name(call: &Call, path: &str) -> String {
    if call.script().is_some() { path.into() } else { show(path).into_owned() }
}

fn line(path: &str, line: &Line) -> String {
    let Line { number, text, cut_before, cut_after, .. } = line;
    let mark = if line.context { '-' } else { ':' };
    let start = format!("{path}{mark}{number}{mark}");
    if cut_before + cut_after == 0 {
        return start + text;
    }
    let dots = |cut: &usize| if *cut > 0 { "…" } else { "" };
    let end = cut_before + text.chars().count();
    let note = format!("line cut: columns {}-{end} of {}", cut_before + 1, end + cut_after);
    format!("{start}{}{text}{} [{note}]", dots(cut_before), dots(cut_after))
}

fn report<T>(
    call: &Call,
    lines: impl Iterator<Item = String>,
    are_whole: bool,
    found: &Found<T>,
    narrow: &str,
    summary: String,
) -> Output {
    let (mut text, mut shown, mut is_cut) = (String::new(), 0, found.more);
    let mut data = call.script().map(|_| Vec::new());
    for line in lines {
        if data.is_none() && text.len() + line.len() >= MAX_RESULT_BYTES {
            is_cut = true;
            break;
        }
        text.extend([&line, "\n"]);
        shown += 1;
        if let Some(data) = &mut data {
            data.push(line);
        }
    }
    if is_cut {
        text += &format!("[Only the first {shown} results are shown. {narrow}]\n");
    } else if shown == 0 {
        text += "[No matches. An ignored folder is searched only if `path` names it.]\n";
    }
    text.extend(found.skipped.iter().map(|skipped| format!("[Not searched: {}]\n", show(skipped))));
    let mut output = Output::new(text);
    match data {
        Some(_) if is_cut || !are_whole => output.details["cut"] = true.into(),
        Some(data) => output.details["data"] = data.into(),
        None if shown == 0 && !is_cut => output.details["empty"] = true.into(),
        None => {}
    }
    summed(output, if found.more { summary + ", and more" } else { summary })
}
