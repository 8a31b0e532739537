//! Diagnostics, and telling new ones from those that have only moved.

use std::collections::{BTreeMap, HashMap};

use harness_sdk::prelude::*;

use crate::text::{clip, first_line, shown};

const MAX_PER_FILE: usize = 5000;
const MAX_MESSAGE: usize = 300;
/// rust-analyzer's codes for what it can't find or infer, besides those that begin `unresolved`.
const UNRESOLVED: [&str; 8] =
    ["E0277", "E0282", "E0425", "E0432", "E0609", "E0559", "E0599", "macro-error"];

/// By real path.
pub type Problems = BTreeMap<String, Vec<Problem>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// From 0.
    pub line: usize,
    /// In UTF-16 units.
    columns: std::ops::Range<usize>,
    pub is_error: bool,
    /// It may only mean that the server could not load a library.
    pub is_unresolved: bool,
    pub message: String,
    /// The text of its line, once that is known.
    source: String,
    /// The name that it is about, if the message does not say.
    name: Option<String>,
}

impl Problem {
    pub fn place_on(&mut self, line: &str) {
        self.source = clip(line, MAX_MESSAGE);
        let units = line.encode_utf16().skip(self.columns.start).take(self.columns.len());
        let name = String::from_utf16_lossy(&Vec::from_iter(units));
        let is_name =
            name.len() <= 60 && name.chars().all(|it| it.is_alphanumeric() || "_:".contains(it));
        self.name =
            (self.is_unresolved && is_name && !self.message.contains(&name)).then_some(name);
    }
}

/// The errors and warnings among LSP's diagnostics.
pub fn parse(diagnostics: &Value) -> Vec<Problem> {
    let problems = diagnostics.as_array().into_iter().flatten().filter_map(|item| {
        let severity = item["severity"].as_u64().unwrap_or(1);
        let message = item["message"].as_str().filter(|_| severity <= 2)?;
        let code = item["code"].as_str().unwrap_or_default();
        let column = |end: &str| item["range"][end]["character"].as_u64().unwrap_or(0) as usize;
        Some(Problem {
            line: first_line(&item["range"]),
            is_error: severity == 1,
            is_unresolved: code.starts_with("unresolved") || UNRESOLVED.contains(&code),
            message: clip(message, MAX_MESSAGE),
            columns: column("start")..column("end"),
            source: String::new(),
            name: None,
        })
    });
    problems.take(MAX_PER_FILE).collect()
}

/// Those of `now` that have no match in `before`, in the files that `before` covers. Each matches
/// once, so a second error like the first is new.
pub fn subtract(now: &Problems, before: &Problems) -> Problems {
    let keys: [fn(&Problem) -> String; 3] = [
        |it| format!("{}\n{}", it.message, it.source),
        // Its line was changed.
        |it| it.message.clone(),
        // Its message names another line, which has moved.
        |it| format!("{}\n{}", it.message.replace(|it: char| it.is_ascii_digit(), ""), it.source),
    ];
    let files = now.iter().filter_map(|(path, now)| {
        let (mut now, mut before) = (now.clone(), before.get(path)?.clone());
        for key in keys {
            let mut unmatched: HashMap<String, Vec<Problem>> = HashMap::new();
            before.into_iter().for_each(|it| unmatched.entry(key(&it)).or_default().push(it));
            now.retain(|it| unmatched.get_mut(&key(it)).and_then(Vec::pop).is_none());
            before = unmatched.into_values().flatten().collect();
        }
        Some((path.clone(), now))
    });
    files.collect()
}

pub fn add(to: &mut Problems, more: Problems) {
    more.into_iter().for_each(|(path, more)| to.entry(path).or_default().extend(more));
}

/// `before` without `gone`, with every file that it covers.
pub fn without(before: &Problems, gone: &Problems) -> Problems {
    let mut rest = before.clone();
    rest.extend(subtract(before, gone));
    rest
}

pub fn count(problems: &Problems) -> usize {
    problems.values().map(Vec::len).sum()
}

/// At most `limit`, shared among the files so that one flood does not hide the rest.
pub fn list(problems: &Problems, workspace: &str, limit: usize) -> String {
    let mut ranked = Vec::new();
    for (path, problems) in problems {
        let mut problems = Vec::from_iter(problems);
        problems.sort_by_key(|it| (!it.is_error, it.line));
        ranked.extend(problems.into_iter().enumerate().map(|(rank, it)| (rank, path, it)));
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    ranked.truncate(limit);
    ranked.sort_by_key(|(rank, path, _)| (*path, *rank));
    let lines = ranked.into_iter().map(|(_, path, it)| {
        let kind = if it.is_error { "" } else { "warning: " };
        let name = it.name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
        format!("{}:{}: {kind}{}{name}", shown(path, workspace), it.line + 1, it.message)
    });
    let more = count(problems).checked_sub(limit).filter(|more| *more > 0);
    Vec::from_iter(lines.chain(more.map(|more| format!("[{more} more]")))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(problems: &[(usize, &str, &str)]) -> Problems {
        let problems = problems.iter().map(|&(line, message, source)| Problem {
            line,
            is_error: true,
            is_unresolved: false,
            message: message.into(),
            source: source.into(),
            columns: 0..0,
            name: None,
        });
        [("/w/a".into(), problems.collect())].into()
    }

    #[test]
    fn only_what_was_not_there_is_new() {
        let before = file(&[(1, "no x", "x()"), (2, "no y", "y"), (3, "as on line 1", "z")]);
        let now = [(0, "no x", "x + 1"), (5, "no x", "x()"), (6, "no y", "y + 2")];
        let now = file(&[&now[..], &[(7, "as on line 5", "z")]].concat());
        assert_eq!(subtract(&now, &before), file(&[(0, "no x", "x + 1")]));
        assert_eq!(count(&subtract(&now, &Problems::new())), 0);
    }

    #[test]
    fn a_flood_in_one_file_leaves_room_for_another() {
        let mut problems = file(&[(0, "a", ""), (1, "b", ""), (2, "c", "")]);
        problems.insert("/w/b".into(), problems["/w/a"][2..].into());
        assert_eq!(list(&problems, "/w", 3), "a:1: a\na:2: b\nb:3: c\n[1 more]");
    }
}
