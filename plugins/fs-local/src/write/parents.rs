//! The folders above a new file.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};

use cap_std::fs::Dir;

use super::sync_folder;
use crate::place::{Place, descend};

/// An open folder. Those that were made on the way to it are removed again unless they are kept.
pub struct Parents<'a> {
    innermost: Dir,
    made: Vec<(Dir, &'a OsStr)>,
}

impl<'a> Parents<'a> {
    /// Opens the folder that holds `place`, making what is missing if `may_make`.
    pub fn open(place: &'a Place, may_make: bool) -> io::Result<Self> {
        match place.parent() {
            Err(error) if may_make && error.kind() == ErrorKind::NotFound => {}
            opened => return Ok(Self { innermost: opened?, made: Vec::new() }),
        }
        let mut parents = Self { innermost: place.root.try_clone()?, made: Vec::new() };
        for name in place.folder.iter().filter(|name| *name != ".") {
            let outer = parents.innermost.try_clone()?;
            match outer.create_dir(name) {
                Ok(()) => parents.made.push((outer, name)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            parents.innermost = descend(&parents.innermost, name.as_ref())?;
        }
        Ok(parents)
    }

    /// The folder that holds the file.
    pub fn innermost(&self) -> &Dir {
        &self.innermost
    }

    /// Makes the file's entry and the new folders durable.
    pub fn keep(mut self) {
        sync_folder(&self.innermost);
        self.made.drain(..).rev().for_each(|(outer, _)| sync_folder(&outer));
    }
}

impl Drop for Parents<'_> {
    fn drop(&mut self) {
        for (outer, name) in self.made.iter().rev() {
            // It stays if someone else has put something in it.
            let _ = outer.remove_dir(name);
        }
    }
}
