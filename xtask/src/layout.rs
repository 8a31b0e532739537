//! Puts a build in the shape that ships: `bin/harness`, `lib/harness/plugins/*` and
//! `lib/harness/helper`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::build::Built;

const PLUGINS: &str = "lib/harness/plugins";

/// Whether a placed file may share its bytes with the build's.
#[derive(Clone, Copy, PartialEq)]
pub enum Placing {
    /// A hard link, where the file system allows one.
    Link,
    /// A file of its own.
    Copy,
}

/// A folder in that shape, which no other chore changes while this lives.
pub struct Layout {
    prefix: PathBuf,
    _lock: File,
}

impl Layout {
    /// Makes the folders, and waits for any other chore that is filling them.
    pub fn open(prefix: &Path) -> Result<Self> {
        let plugins = prefix.join(PLUGINS);
        for folder in [&prefix.join("bin"), &plugins] {
            fs::create_dir_all(folder).map_err(cannot("create", folder))?;
        }
        let lock = File::open(&plugins).map_err(cannot("open", &plugins))?;
        // Some network file systems can't lock a folder. The chore is still safe when run alone.
        let _ = lock.lock();
        Ok(Self { prefix: prefix.into(), _lock: lock })
    }

    /// Where the launcher goes.
    pub fn launcher(&self) -> PathBuf {
        self.prefix.join("bin/harness")
    }

    /// Where the libraries go.
    pub fn plugins(&self) -> PathBuf {
        self.prefix.join(PLUGINS)
    }

    /// Puts the files in place, and removes each other library for which `is_stale` holds.
    pub fn fill(
        &self,
        built: &Built,
        placing: Placing,
        is_stale: impl Fn(&OsString) -> bool,
    ) -> Result<()> {
        let (plugins, names) = (self.plugins(), library_names(built));
        for library in &built.libraries {
            place(library, &plugins.join(library.file_name().unwrap_or_default()), placing)?;
        }
        place(&built.helper, &plugins.with_file_name("helper"), placing)?;
        place(&built.launcher, &self.launcher(), placing)?;
        for entry in fs::read_dir(&plugins).map_err(cannot("list", &plugins))?.flatten() {
            if !names.contains(&entry.file_name()) && is_stale(&entry.file_name()) {
                fs::remove_file(entry.path()).map_err(cannot("remove", &entry.path()))?;
                eprintln!("     Removed {}", entry.path().display());
            }
        }
        Ok(())
    }
}

/// The file names of the libraries.
pub fn library_names(built: &Built) -> BTreeSet<OsString> {
    built.libraries.iter().filter_map(|library| library.file_name()).map(Into::into).collect()
}

/// Replaces by renaming: writing into a file that a running harness has loaded would crash it.
fn place(from: &Path, to: &Path, placing: Placing) -> Result<()> {
    let draft = to.with_file_name(".harness-draft");
    let _ = fs::remove_file(&draft);
    let linked = placing == Placing::Link && fs::hard_link(from, &draft).is_ok();
    let drafted = if linked { Ok(()) } else { fs::copy(from, &draft).map(drop) };
    let placed = drafted.and_then(|()| fs::rename(&draft, to));
    // A rename between two links to one file leaves both.
    let _ = fs::remove_file(&draft);
    placed.map_err(cannot("write", to))
}

/// Words a file system error.
pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
