//! `glob` and `grep`.

pub mod ignores;
mod lines;
mod pattern;
mod results;
mod walk;

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::fs::{Access, FileMatches, Found, Glob, Grep, Kind};
use harness_seams::scope::ScopeExt;
use rustix::fs::{FileType, OFlags};

use self::lines::LineFinder;
use self::pattern::Pattern;
use self::results::Results;
use self::walk::{Item, walk};
use crate::entries::item_limit;
use crate::errors::OnPath;
use crate::place::{Place, file_in, folder_in, kind, real_path, stat_in, text};

/// Serves `glob`.
pub fn glob(cx: &Context, request: &Glob) -> Result<Found<String>> {
    let scope = cx.scope();
    let (folders, pattern) = Pattern::with_start(&request.pattern)?;
    let path = text(Path::new(&request.path).join(folders));
    let place = Place::of(&scope, Access::Read, &path)?;
    place.parent().and_then(|at| folder_in(at, &place.name)).on("search", &path)?;
    let results = Results::new(item_limit(request.limit));
    let wanted = |path: &Path, _| pattern.matches(below(&place.real, path));
    walk(cx, &place, &results, &wanted, &|| |_: &Item| Ok(vec![()]))?;
    let workspace = workspace(&scope);
    Ok(results.finish(|path| text(below(&workspace, path)), |path, _| path))
}

/// Serves `grep`.
pub fn grep(cx: &Context, request: &Grep) -> Result<Found<FileMatches>> {
    let (scope, path) = (cx.scope(), &request.path);
    let limit = item_limit(request.limit);
    let finder = LineFinder::new(request, limit)?;
    let filter = request.glob.as_deref().filter(|glob| !glob.is_empty());
    let excludes = filter.is_some_and(|glob| glob.starts_with('!'));
    let filter = filter.map(|glob| Pattern::new(&glob[usize::from(excludes)..])).transpose()?;
    let place = Place::of(&scope, Access::Read, path)?;
    let folder = place.parent().on("search", path)?;
    let (results, workspace) = (Results::new(limit), workspace(&scope));
    if kind(&stat_in(&folder, &place.name).on("search", path)?) == Kind::Folder {
        // People write a filter from where they search, or from the workspace.
        let passes = |glob: &Pattern, path: &Path| {
            [&place.real, &workspace].iter().any(|base| glob.matches(below(base, path))) != excludes
        };
        let wanted = |path: &Path, file_type| {
            file_type == FileType::RegularFile && filter.as_ref().is_none_or(|it| passes(it, path))
        };
        walk(cx, &place, &results, &wanted, &|| {
            let mut search = finder.for_thread(cx);
            move |item: &Item| Ok(search(item.open()?)?.unwrap_or_default())
        })?;
    } else {
        let (file, _) = file_in(folder, &place.name, OFlags::RDONLY).on("search", path)?;
        match finder.for_thread(cx)(file) {
            _ if cx.is_cancelled() => return Err(Error::cancelled()),
            Ok(None) => results.skip(place.real.as_os_str(), "it is binary".into()),
            lines => {
                results.add(place.real.as_os_str(), lines.on("search", path)?.unwrap_or_default())
            }
        }
    }
    Ok(results.finish(|path| text(below(&workspace, path)), FileMatches::new))
}

/// The workspace's real path, or an empty one.
fn workspace(scope: &Scope) -> PathBuf {
    scope.workspace().and_then(|folder| real_path(Path::new(folder))).unwrap_or_default()
}

/// `path` from `base` if it lies there, and otherwise as it is.
fn below<'a>(base: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(base).unwrap_or(path)
}
