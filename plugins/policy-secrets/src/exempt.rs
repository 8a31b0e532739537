//! The files whose secrets the user lets the model see.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::{HOME, WORKSPACE};

use crate::detect::Find;

/// `None` if there are none.
pub struct Exempt(Option<GlobSet>);

/// Where patterns start, for one call. One that is not known is empty.
pub struct Anchors {
    workspace: String,
    home: String,
}

impl Anchors {
    pub fn of(scope: &Scope) -> Self {
        let label = |key| scope.labels.get(key).cloned().unwrap_or_default();
        Self { workspace: label(WORKSPACE), home: label(HOME) }
    }
}

impl Exempt {
    pub fn new(patterns: &[String]) -> Result<Self> {
        if patterns.is_empty() {
            return Ok(Self(None));
        }
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let anchored = anchored(pattern)?;
            // A folder stands for all that is in it.
            for glob in [format!("{anchored}/**"), anchored] {
                let glob = GlobBuilder::new(&glob).literal_separator(true).build();
                set.add(glob.map_err(|cause| bad(pattern, &cause.kind().to_string()))?);
            }
        }
        Ok(Self(Some(set.build().map_err(|cause| Error::config(cause.to_string()))?)))
    }

    /// Whether the real `path` is exempt.
    pub fn has(&self, path: &Path, anchors: &Anchors) -> bool {
        let Some(set) = &self.0 else { return false };
        let is_below = |name: &str, folder: &str| {
            let rest = path.strip_prefix(folder).ok().filter(|_| !folder.is_empty());
            rest.is_some_and(|rest| set.is_match(Path::new(name).join(rest)))
        };
        set.is_match(path)
            || is_below(INSIDE, &anchors.workspace)
            || is_below(AT_HOME, &anchors.home)
    }

    /// Whether a call touches exempt files, and nothing else.
    pub fn covers(&self, claims: &[Claim], anchors: &Anchors) -> bool {
        let is_exempt = |claim: &Claim| {
            matches!(claim.kind, Kind::Read | Kind::Write)
                && self.has(Path::new(&claim.target), anchors)
        };
        !claims.is_empty() && claims.iter().all(is_exempt)
    }

    /// Drops the finds on lines of a search that come from exempt files, and tells whether it did.
    pub fn spare_hits(
        &self,
        text: &str,
        finds: &mut Vec<Find>,
        claims: &[Claim],
        anchors: &Anchors,
    ) -> bool {
        let ([Claim { kind: Kind::Read, target: folder, .. }], Some(_)) = (claims, &self.0) else {
            return false;
        };
        let is_exempt = |path: &str| {
            let real = Path::new(&anchors.workspace).join(path);
            // The text of a single file can pose as hits, but not as hits below that file.
            real.starts_with(folder)
                && real != Path::new(folder)
                && !path.contains("..")
                && self.has(&real, anchors)
        };
        let before = finds.len();
        finds.retain(|find| {
            let lead = text[..find.range.start].rsplit('\n').next().unwrap_or_default();
            // A name can hold what looks like a line number, so each reading must be exempt.
            let paths = [':', '-'].map(|mark| before_number(lead, mark));
            let context = paths[1].filter(|path| paths[0].is_none_or(|hit| path.len() < hit.len()));
            let mut paths = paths[0].into_iter().chain(context).peekable();
            !(paths.peek().is_some() && paths.all(is_exempt))
        });
        finds.len() < before
    }
}

/// These stand for the anchors in globs and paths, since those differ from call to call.
const INSIDE: &str = "workspace";
const AT_HOME: &str = "home";

fn anchored(pattern: &str) -> Result<String> {
    let trimmed = pattern.trim_end_matches('/');
    if let Some(rest) = trimmed.strip_prefix("~/") {
        return Ok(format!("{AT_HOME}/{rest}"));
    }
    Ok(match trimmed {
        "" => return Err(bad(pattern, "it names nothing")),
        _ if trimmed.starts_with('/') => trimmed.into(),
        _ if trimmed.contains('/') => format!("{INSIDE}/{}", trimmed.trim_start_matches("./")),
        _ => format!("{INSIDE}/**/{trimmed}"),
    })
}

/// What precedes the first `:12:`, or `-12-`.
fn before_number(line: &str, mark: char) -> Option<&str> {
    line.match_indices(mark).find_map(|(at, _)| {
        let after = &line[at + 1..];
        let rest = after.trim_start_matches(|it: char| it.is_ascii_digit());
        (rest.len() < after.len() && rest.starts_with(mark)).then(|| &line[..at])
    })
}

fn bad(pattern: &str, cause: &str) -> Error {
    Error::config(format!(
        "`exempt` has `{}`, which is not a glob: {cause}",
        pattern.escape_debug()
    ))
    .remedy("write it like `tests/fixtures/**` or `*.example`")
}
