//! A server's answers, as lines for the model.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Fs, Resolve};
use harness_seams::scope::ScopeExt;

use crate::text::{self, first_line};

pub const MAX_LINES: usize = 100;
const MAX_LINE: usize = 200;
const MAX_HOVER: usize = 3000;
/// LSP's kinds of symbols that have members: module, namespace, package, class, enum, interface,
/// object and struct. What a function holds is only its variables.
const CONTAINERS: [u64; 8] = [2, 3, 4, 5, 10, 11, 19, 23];

/// A line of a file. It counts from 0.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    path: String,
    line: usize,
    depth: usize,
}

fn each(answer: &Value) -> &[Value] {
    match answer {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// From a `Location` or a `LocationLink`.
fn hit(place: &Value) -> Option<Hit> {
    let (uri, range) = match place.get("targetUri") {
        Some(uri) => (uri, &place["targetSelectionRange"]),
        None => (&place["uri"], &place["range"]),
    };
    Some(Hit { path: text::path_of(uri)?, line: first_line(range), depth: 0 })
}

pub fn locations(answer: &Value) -> Vec<Hit> {
    let mut hits = Vec::from_iter(each(answer).iter().filter_map(hit));
    hits.sort();
    hits
}

/// Servers match loosely, so the closest come first.
pub fn matches(answer: &Value, query: &str) -> Vec<Hit> {
    let (mut symbols, lower) = (Vec::from_iter(each(answer)), query.to_lowercase());
    symbols.sort_by_cached_key(|symbol| {
        let name = symbol["name"].as_str().unwrap_or_default();
        (name != query, !name.to_lowercase().contains(&lower))
    });
    symbols.into_iter().filter_map(|symbol| hit(&symbol["location"])).collect()
}

pub fn outline(answer: &Value, uri: &Value) -> Vec<Hit> {
    let (path, mut hits) = (text::path_of(uri).unwrap_or_default(), Vec::new());
    let mut pending = Vec::from_iter(each(answer).iter().map(|symbol| (symbol, 0)));
    while let Some((symbol, depth)) = pending.pop() {
        let range = symbol.get("selectionRange").unwrap_or(&symbol["location"]["range"]);
        hits.push(Hit { path: path.clone(), line: first_line(range), depth });
        if symbol["kind"].as_u64().is_some_and(|kind| CONTAINERS.contains(&kind)) {
            pending.extend(each(&symbol["children"]).iter().map(|child| (child, depth + 1)));
        }
    }
    hits.sort();
    hits
}

pub fn hover(answer: &Value) -> String {
    let parts =
        each(&answer["contents"]).iter().filter_map(|it| it.as_str().or(it["value"].as_str()));
    let lines = parts.flat_map(str::lines).filter(|line| !["", "---"].contains(&line.trim()));
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() > MAX_HOVER {
            return text + &text::clip(line, MAX_LINE) + "\n[cut]";
        }
        text.extend(line.chars().filter(|it| *it == '\t' || !it.is_control()).chain(['\n']));
    }
    text.trim_end().into()
}

/// Reads the lines that a server points at, with the caller's rights and not the server's.
pub struct Reader<'a> {
    cx: &'a Context,
    workspace: String,
    /// The lines of each file; none if it may be named but not read; `None` if it is hidden.
    files: HashMap<String, Option<Vec<String>>>,
}

impl<'a> Reader<'a> {
    pub fn new(cx: &'a Context) -> Result<Self> {
        Ok(Self { cx, workspace: cx.scope().workspace()?.into(), files: HashMap::new() })
    }

    async fn lines(&mut self, path: &str) -> Option<&[String]> {
        if !self.files.contains_key(path) {
            let lines = match text::read(self.cx, path).await {
                Ok(text) => Some(text.lines().map(Into::into).collect()),
                Err(_) => {
                    let request = Resolve::new(path, Access::Read);
                    self.cx.service::<Fs>().resolve(request).await.ok().map(|_| Vec::new())
                }
            };
            self.files.insert(path.into(), lines);
        }
        self.files.get(path)?.as_deref()
    }

    pub async fn hides_any(&mut self, hits: &[Hit]) -> bool {
        for hit in hits {
            if self.lines(&hit.path).await.is_none() {
                return true;
            }
        }
        false
    }

    /// Leaves out what is hidden.
    pub async fn list(&mut self, mut hits: Vec<Hit>) -> String {
        hits.dedup_by(|one, other| (&one.path, one.line) == (&other.path, other.line));
        let (mut lines, mut hits) = (Vec::new(), hits.into_iter());
        while lines.len() < MAX_LINES
            && let Some(Hit { path, line, depth }) = hits.next()
        {
            let place = format!("{}:{}", text::shown(&path, &self.workspace), line + 1);
            lines.extend(self.lines(&path).await.map(|file| match file.get(line) {
                Some(text) => {
                    format!("{place}: {}{}", "  ".repeat(depth), text::clip(text, MAX_LINE))
                }
                None => place,
            }));
        }
        lines.extend((hits.len() > 0).then(|| format!("[{} more]", hits.len())));
        lines.join("\n")
    }
}
