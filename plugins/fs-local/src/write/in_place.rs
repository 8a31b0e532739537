//! Writing into a file that a rename can't replace, such as one with several hard links.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, Stat};

/// Replaces the contents, and puts the old ones back if that fails. A crash can leave a mix.
pub fn overwrite(file: &File, stat: &Stat, content: &[u8]) -> io::Result<()> {
    let old_size = stat.st_size.unsigned_abs();
    let (front, growth) = content.split_at(old_size.min(content.len() as u64) as usize);
    let mut old_front = vec![0; front.len()];
    file.read_exact_at(&mut old_front, 0)?;
    // Growth goes first, so that a full disk is met before any old byte is touched.
    if let Err(error) = file.write_all_at(growth, old_size) {
        return file.set_len(old_size).and(Err(error));
    }
    let written = file.write_all_at(front, 0).and_then(|()| file.sync_all());
    if let Err(error) = written.and_then(|()| file.set_len(content.len() as u64)) {
        return match file.set_len(old_size).and_then(|()| file.write_all_at(&old_front, 0)) {
            Ok(()) => Err(error),
            Err(_) => Err(io::Error::other(format!("it may be partly changed, after: {error}"))),
        };
    }
    // A write clears the set-id bits. Only the owner can set them again.
    let _ = rustix::fs::fchmod(file, Mode::from_raw_mode(stat.st_mode));
    file.sync_all()
}
