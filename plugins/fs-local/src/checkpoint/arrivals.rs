//! Tells the files that a turn moved to their place from those that it wrote.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;

const FILE: &str = "began";

/// When the newest stretch began, by the clock that gives files their times.
#[derive(Clone, Copy)]
pub struct Began(SystemTime);

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ among systems")]
impl Began {
    pub fn mark(store: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).mode(0o600).open(store.join(FILE))?.write_all(b"\n")
    }

    pub fn load(store: &Path) -> Option<Self> {
        fs::metadata(store.join(FILE)).and_then(|it| it.modified()).ok().map(Self)
    }

    /// Whether the entry may have been renamed since.
    pub fn has_stirred(self, stat: &Stat) -> bool {
        !self.follows(stat.st_ctime as i64, stat.st_ctime_nsec as u32)
    }

    /// Whether the file existed then as it is now, and has no other name. An old time of writing
    /// doesn't prove that, since `tar` and `cp -p` set one.
    pub fn found(self, path: &Path, stat: &Stat) -> bool {
        stat.st_nlink == 1
            && self.follows(stat.st_mtime as i64, stat.st_mtime_nsec as u32)
            && path.symlink_metadata().and_then(|it| it.created()).is_ok_and(|born| born < self.0)
    }

    fn follows(self, seconds: i64, nanoseconds: u32) -> bool {
        let time = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        self.0.duration_since(UNIX_EPOCH).is_ok_and(|began| time < began)
    }
}
