//! Finds and reads the files that `knowledge add` is given. They are on this machine.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::documents::File;
use harness_seams::knowledge::Skipped;

use crate::{Config, ingest};

#[derive(Default)]
pub struct Listing {
    /// Each source, with its size.
    pub files: Vec<(String, u64)>,
    pub skipped: Vec<Skipped>,
    /// Those that were named.
    pub folders: Vec<PathBuf>,
}

/// Absolute and with no link, as far as it exists. That makes it the same source from any folder.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let found = path.ancestors().find_map(|start| {
        Some(start.canonicalize().ok()?.iter().chain(path.strip_prefix(start).ok()?).collect())
    });
    found.unwrap_or(path)
}

/// A file that is named is tried whatever its ending. It may block.
pub fn list(config: &Config, paths: &[String], endings: &[String]) -> Listing {
    let mut listing = Listing::default();
    for root in paths.iter().map(|path| real(Path::new(path))) {
        if !root.is_dir() {
            listing.add(config, &root, None);
            continue;
        }
        // Rules above the folder are about a repository, and would often leave out all of it.
        for entry in ignore::WalkBuilder::new(&root).parents(false).git_global(false).build() {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
                Ok(entry) => listing.add(config, entry.path(), Some(endings)),
                Err(error) => {
                    listing.skipped.push(Skipped::new(root.to_string_lossy(), Error::from(error)))
                }
            }
        }
        listing.folders.push(root);
    }
    listing.files.sort();
    listing.files.dedup();
    listing
}

impl Listing {
    fn add(&mut self, config: &Config, path: &Path, endings: Option<&[String]>) {
        let check = || {
            let (facts, ending) =
                (fs::symlink_metadata(path)?, path.extension().map(|it| it.to_ascii_lowercase()));
            let is_known = ending
                .zip(endings)
                .is_none_or(|(ending, known)| known.iter().any(|it| ending == **it));
            let cause = match path.to_str() {
                None => "its name is not UTF-8",
                _ if facts.is_symlink() => "it is a link, which is followed only if you name it",
                _ if !facts.is_file() => "it is not a regular file",
                _ if !is_known => {
                    "its ending is not a document's; name it to have it tried as text"
                }
                Some(source) => {
                    return ingest::check_size(config, facts.len())
                        .map(|()| (source.into(), facts.len()));
                }
            };
            Err(Error::new(code::INVALID, cause))
        };
        match check() {
            Ok(file) => self.files.push(file),
            Err(error) => self.skipped.push(Skipped::new(path.to_string_lossy(), error)),
        }
    }
}

/// It may block.
pub fn read(config: &Config, source: &str) -> Result<File> {
    let mut bytes = Vec::new();
    // It may have grown, and one byte too many gets it refused.
    fs::File::open(source)?.take((config.max_file_mib << 20) + 1).read_to_end(&mut bytes)?;
    Ok(File::new(source, bytes))
}
