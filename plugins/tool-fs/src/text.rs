//! Text in any encoding and with any line ends. Nothing here does I/O.

pub mod decoding;
pub mod diff;
pub mod document;
pub mod format;
pub mod nearest;
pub mod page;
#[cfg(test)]
mod tests;
pub mod veil;
