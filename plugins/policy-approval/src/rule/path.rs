//! The pattern of `read_file(…)`: a glob as in `.gitignore`. A match covers all that is below it.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::Fault;

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

pub struct PathPattern {
    /// The literal start: absolute, or relative to a root or to the home folder.
    base: PathBuf,
    /// It starts with `~`, which depends on the machine where the call acts.
    pub is_from_home: bool,
    /// The glob for the rest, if there is any.
    tail: Option<(Glob, OnceLock<GlobMatcher>)>,
    /// It has no folder, or starts with `**`, so it is not about the workspace in particular.
    pub floats: bool,
}

impl PathPattern {
    pub fn parse(pattern: &str) -> Result<Self, Fault> {
        if pattern.starts_with(['!', '$', '"', '\'']) {
            let remedy =
                "write a plain path or glob, with `~/` for the home folder, or put `./` before it";
            return Err((format!("has a path that starts with `{}`", &pattern[..1]), remedy));
        }
        let is_from_home = pattern == "~" || pattern.starts_with("~/");
        let rest = if is_from_home { &pattern[1..] } else { pattern };
        let mut base = PathBuf::from(if pattern.starts_with('/') { "/" } else { "" });
        let is_name = !is_from_home
            && !pattern.trim_end_matches('/').contains('/')
            && !matches!(rest, "" | "." | "./" | ".." | "../");
        let mut parts: Vec<&str> =
            rest.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if is_name && base.is_relative() {
            parts.insert(0, "**");
        }
        let floats = !is_from_home
            && base.is_relative()
            && !rest.starts_with("./")
            && parts.first() == Some(&"**");
        while parts.last() == Some(&"**") {
            parts.pop();
        }
        let names: Vec<String> = parts.iter().map_while(|part| literal(part)).collect();
        base.extend(&names);
        let tail = parts[names.len()..].join("/");
        if parts[names.len()..].contains(&"..") {
            return Err(("has `..` after a wildcard".into(), "write the path without it"));
        }
        let tail = (!tail.is_empty()).then(|| compile(&tail)).transpose()?;
        Ok(Self { base, is_from_home, tail: tail.map(|glob| (glob, OnceLock::new())), floats })
    }

    /// Where its literal start lies, seen from `root`. `None` if that takes a home, and none is known.
    pub fn start(&self, root: &Path, home: Option<&Path>) -> Option<PathBuf> {
        Some(tidy(&if self.is_from_home { home? } else { root }.join(&self.base)))
    }

    /// Whether `path` is covered, if the literal start is at `start`.
    pub fn covers(&self, start: &Path, path: &Path) -> bool {
        path.strip_prefix(start).is_ok_and(|rest| {
            let Some((glob, matcher)) = &self.tail else { return true };
            let matcher = matcher.get_or_init(|| glob.compile_matcher());
            rest.ancestors().any(|path| !path.as_os_str().is_empty() && matcher.is_match(path))
        })
    }

    /// The absolute glob, if the literal start is at `start`.
    pub fn glob(&self, start: &Path) -> String {
        let start = harness_seams::scope::literal_glob(&start.to_string_lossy());
        match &self.tail {
            Some((tail, _)) => format!("{}/{tail}", start.trim_end_matches('/')),
            None => start,
        }
    }

    /// The one path that it names with no wildcard. For a bare name, that is the one at `start`.
    pub fn plain(&self, start: &Path) -> Option<PathBuf> {
        let Some((tail, _)) = &self.tail else { return Some(start.into()) };
        Some(start.join(literal(tail.glob().strip_prefix("**/")?)?))
    }
}

/// Drops `.` and `..` without looking at the disk.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy
}

fn literal(glob: &str) -> Option<String> {
    let (mut characters, mut text) = (glob.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '\\' => text.push(characters.next().filter(|it| !it.is_alphanumeric())?),
            _ if SPECIAL.contains(&character) => return None,
            _ => text.push(character),
        }
    }
    Some(text)
}

fn compile(glob: &str) -> Result<Glob, Fault> {
    if glob.split('\\').skip(1).any(|after| after.starts_with(char::is_alphanumeric)) {
        return Err(("has a `\\` between names".into(), "separate folders with `/`"));
    }
    let mut builder = GlobBuilder::new(glob);
    builder.literal_separator(true).backslash_escape(true).build().map_err(|error| {
        (
            format!("has a bad glob: {}", error.kind()),
            "put `\\` before a `[` or `{` that is part of a name",
        )
    })
}
