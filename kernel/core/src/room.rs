//! Whether the process can afford another library. None is ever unloaded, and one that starts a
//! thread keeps a thread-local key, while one with its own tokio keeps two descriptors. A library
//! that finds no key left aborts the process.

use std::fs::File;

use harness_sdk::{Error, Result};

/// How many of each must be free, for the library and for the work that goes on.
const RESERVE: usize = 64;

/// Fails if the libraries that were loaded so far have used up what another would need.
pub fn room_for_library() -> Result<()> {
    let lacking = match (has_keys(), has_descriptors()) {
        (true, true) => return Ok(()),
        (false, _) => "thread-local keys",
        (_, false) => "file descriptors",
    };
    Err(Error::failed(format!("this process has too few {lacking} left to load another library"))
        .remedy("restart it; a row with `isolate = true` can be swapped any number of times"))
}

fn has_descriptors() -> bool {
    (0..RESERVE).map(|_| File::open("/dev/null")).collect::<Result<Vec<_>, _>>().is_ok()
}

#[expect(unsafe_code, reason = "only taking keys shows whether there are any")]
fn has_keys() -> bool {
    let take = |_| {
        let mut key = 0;
        // SAFETY: `key` is a valid place to write to, and there is no destructor.
        (unsafe { libc::pthread_key_create(&raw mut key, None) } == 0).then_some(key)
    };
    let keys: Vec<_> = (0..RESERVE).map_while(take).collect();
    for key in &keys {
        // SAFETY: it was made above, and nothing else knows it.
        unsafe { libc::pthread_key_delete(*key) };
    }
    keys.len() == RESERVE
}
