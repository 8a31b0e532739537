//! The key of the hash in a mask. It is kept, so that a value has the same mask after a resume.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use harness_sdk::prelude::*;

pub type Key = [u8; 16];

const NAME: &str = "mask.key";

/// The key in `folder`, which is made if there is none.
pub fn obtain(folder: &Path) -> Result<Key> {
    let path = folder.join(NAME);
    if let Ok(key) = read(&path) {
        return Ok(key);
    }
    let mut key = Key::default();
    getrandom::fill(&mut key)
        .map_err(|cause| Error::failed(format!("the system gives no random numbers: {cause}")))?;
    Ok(store(folder, &path, &key).unwrap_or_else(|cause| {
        tracing::warn!(
            "{} can't be used ({cause}), so masks will differ after a resume; remove it, or make \
             its folder writable",
            path.display()
        );
        key
    }))
}

fn read(path: &Path) -> io::Result<Key> {
    Key::try_from(fs::read(path)?).map_err(|_| io::Error::other("it is damaged"))
}

/// Of processes that race, the first wins, and none sees half a key.
fn store(folder: &Path, path: &Path, key: &Key) -> io::Result<Key> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let draft = folder.join(format!("{NAME}.{}", std::process::id()));
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let written = file.write_all(key).and_then(|()| file.sync_all());
    let placed = written.and_then(|()| match fs::hard_link(&draft, path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        // Not every file system has links.
        Err(_) => fs::rename(&draft, path),
        linked => linked,
    });
    let _ = fs::remove_file(&draft);
    placed.and_then(|()| read(path))
}
