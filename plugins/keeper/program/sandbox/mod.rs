//! The parts that this program plays in a sandbox.
//!
//! ```text
//! harness ─ guard ─ (bwrap) ─┃─ warden ─ keeper ─ shell
//!                    outside ┃ inside
//! ```

mod children;
mod guard;
mod loopback;
mod restrict;
mod sys;
mod warden;

use std::ffi::{OsStr, OsString};
use std::io;

pub fn play(part: &OsStr, args: &[OsString]) -> io::Result<()> {
    match (part.to_str(), args) {
        (Some("guard"), [temp, program, args @ ..]) => guard::run(temp.as_ref(), program, args),
        (Some("warden"), []) => warden::run(),
        (Some("restrict"), args) => restrict::run(args),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// Says what was being done when an error came.
fn during(what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{what}: {error}"))
}
