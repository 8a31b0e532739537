//! Reading the text of a file.

use harness_sdk::prelude::*;

service! {
    /// Reads documents.
    pub struct Documents = "documents" version 1;
    pub trait DocumentsProvider {
        /// The endings of the files that it reads, in lower case and without the dot.
        fn endings(()) -> Vec<String>;
        /// A file's text, in order. Fails with `invalid` if it has none, or is damaged or too large.
        fn read(File) -> Vec<Block>;
    }
}

record! {
    /// A whole file.
    #[derive(Clone)]
    pub struct File {
        /// Its path or name, whose ending hints at its format.
        source: String,
        /// What it holds.
        bytes: Blob,
    }

    /// A paragraph, a heading, a row, or anything else that is best kept whole.
    #[derive(Clone, PartialEq)]
    pub struct Block {
        /// What it says.
        text: String,
    } optional {
        /// For a heading, from 1 at the top.
        level: u8,
        /// From 1, in a file that has pages.
        page: u32,
        /// From 1, in a file that has lines.
        line: u32,
    }
}
