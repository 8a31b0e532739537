//! One folder that counts toward the budget. Every path is resolved beneath its handle, so that
//! nothing outside can be reached, even if a link appears during a sweep.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};
use harness_sdk::prelude::*;

pub struct Store {
    pub root: PathBuf,
    folder: Dir,
    device: u64,
}

/// A file, a link, or an empty folder.
pub struct Leaf {
    /// From the store's root.
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: SystemTime,
    pub is_folder: bool,
}

impl Store {
    /// Refuses a link, and a folder that holds any of `precious`.
    pub fn open(root: &Path, precious: &[&Path]) -> io::Result<Self> {
        if !root.symlink_metadata()?.is_dir() {
            return Err(io::Error::other("it is a link or a file, and is left alone"));
        }
        let real = root.canonicalize()?;
        if precious.iter().flat_map(|path| path.canonicalize()).any(|path| path.starts_with(&real))
        {
            return Err(io::Error::other("it holds config or sessions too, and is left alone"));
        }
        let folder = Dir::open_ambient_dir(real, ambient_authority())?;
        Ok(Self { root: root.into(), device: folder.dir_metadata()?.dev(), folder })
    }

    /// Follows no link, and enters no other file system.
    pub fn leaves(&self, cx: &Context, problems: &mut Vec<String>) -> Result<Vec<Leaf>> {
        let (mut leaves, mut waiting) = (Vec::new(), vec![PathBuf::from(".")]);
        while let Some(path) = waiting.pop() {
            if cx.is_cancelled() {
                return Err(Error::cancelled());
            }
            if let Err(error) = self.list(&path, &mut leaves, &mut waiting) {
                problems.extend(problem(&self.root.join(path), &error));
            }
        }
        Ok(leaves)
    }

    fn list(
        &self,
        path: &Path,
        leaves: &mut Vec<Leaf>,
        folders: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let mut entries = self.folder.read_dir(path)?.peekable();
        if entries.peek().is_none() && path != Path::new(".") {
            let modified = self.folder.symlink_metadata(path)?.modified()?.into_std();
            leaves.push(Leaf { path: path.into(), bytes: 0, modified, is_folder: true });
        }
        for entry in entries {
            let entry = entry?;
            // It may have gone meanwhile.
            let Ok(facts) = entry.metadata() else { continue };
            let path = path.join(entry.file_name());
            if !facts.is_dir() {
                let modified = facts.modified()?.into_std();
                leaves.push(Leaf { path, bytes: facts.len(), modified, is_folder: false });
            } else if facts.dev() == self.device {
                folders.push(path);
            }
        }
        Ok(())
    }

    /// Whether it has been written or used again since it was listed.
    pub fn is_renewed(&self, leaf: &Leaf) -> bool {
        let modified = self.folder.symlink_metadata(&leaf.path).and_then(|facts| facts.modified());
        modified.is_ok_and(|modified| modified.into_std() != leaf.modified)
    }

    pub fn remove(&self, leaf: &Leaf) -> io::Result<()> {
        if leaf.is_folder {
            self.folder.remove_dir(&leaf.path)
        } else {
            self.folder.remove_file(&leaf.path)
        }
    }
}

/// A line for the report. What is not there needs no collecting.
pub fn problem(path: &Path, error: &io::Error) -> Option<String> {
    let path: PathBuf = path.components().collect();
    (error.kind() != io::ErrorKind::NotFound).then(|| format!("{}: {error}", path.display()))
}
