//! Files that the server gives to a browser.

use harness_sdk::List;
use harness_sdk::prelude::*;

/// They are read when the server starts. Anyone may fetch them, with no key, so they must hold no data.
pub struct Pages;

impl List for Pages {
    const NAME: &'static str = "server/pages";
    type Item = Page;
}

record! {
    /// One file.
    #[derive(Clone)]
    pub struct Page {
        /// Such as `/` or `/console/main.js`.
        path: String,
        /// Its `Content-Type`.
        media_type: String,
        /// What it holds.
        content: Blob,
    }
}
