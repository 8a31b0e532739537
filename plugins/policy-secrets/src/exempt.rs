//! The files whose secrets the user lets the model see.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};

use crate::detect::Find;

/// `None` if there are none.
pub struct Exempt(Option<GlobSet>);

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
    pub fn has(&self, path: &Path, workspace: &str) -> bool {
        let inside = path.strip_prefix(workspace).ok().filter(|_| !workspace.is_empty());
        self.0.as_ref().is_some_and(|set| {
            set.is_match(path) || inside.is_some_and(|it| set.is_match(Path::new(INSIDE).join(it)))
        })
    }

    /// Whether a call touches exempt files, and nothing else.
    pub fn covers(&self, claims: &[Claim], workspace: &str) -> bool {
        let is_exempt = |claim: &Claim| {
            matches!(claim.kind, Kind::Read | Kind::Write)
                && self.has(Path::new(&claim.target), workspace)
        };
        !claims.is_empty() && claims.iter().all(is_exempt)
    }

    /// Drops the finds on lines of a search that come from exempt files, and tells whether it did.
    pub fn spare_hits(
        &self,
        text: &str,
        finds: &mut Vec<Find>,
        claims: &[Claim],
        workspace: &str,
    ) -> bool {
        let ([Claim { kind: Kind::Read, target: folder, .. }], Some(_)) = (claims, &self.0) else {
            return false;
        };
        let is_exempt = |path: &str| {
            let real = Path::new(workspace).join(path);
            // The text of a single file can pose as hits, but not as hits below that file.
            real.starts_with(folder)
                && real != Path::new(folder)
                && !path.contains("..")
                && self.has(&real, workspace)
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

/// Stands for the workspace in globs and paths, since it differs from call to call.
const INSIDE: &str = "workspace";

fn anchored(pattern: &str) -> Result<String> {
    let trimmed = pattern.trim_end_matches('/');
    if let Some(rest) = trimmed.strip_prefix("~/") {
        let home = std::env::home_dir().ok_or_else(|| bad(pattern, "there is no home folder"))?;
        return Ok(format!("{}/{rest}", globset::escape(&home.to_string_lossy())));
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
