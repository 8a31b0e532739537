//! Files and search, in the world where the agent works. That may be another machine.
//!
//! A path is absolute, or relative to the scope's workspace. The provider follows its links and
//! judges the *real path* against the scope's `readable` or `writable` folders, its permits and its
//! bars. Anything outside or barred fails with `denied`, whether or not it exists, and the error's
//! details hold the real `path`. Searches and listings leave out what is hidden.
//! Every reply is bounded, and no call waits on a FIFO, device or socket.

pub mod snapshots;

use harness_sdk::file::{decode, encode_replacement};
use harness_sdk::prelude::*;

use snapshots::{Capture, Compare, Comparison, Restore, Restored, Snapshot};

service! {
    /// Reads, changes and searches files.
    pub struct Fs = "fs" version 1;
    pub trait FsProvider {
        /// Describes the provider.
        fn info(()) -> Info;
        /// Says where a path leads, and whether that is outside the granted folders. Fails with
        /// `denied` if it is barred, or is outside and not `askable`.
        fn resolve(Resolve) -> Resolved;
        /// Describes what a path leads to.
        fn stat(Stat) -> Metadata;
        /// Reads part of a regular file.
        fn read(Read) -> Chunk;
        /// Creates or replaces a file and any missing parent folders, durably, and all or
        /// nothing. It keeps the file's mode and links, and refuses a read-only file. Fails with
        /// `conflict` if the precondition does not hold.
        fn write(Write) -> Written;
        /// Removes a file, an empty folder, or a link (never its target).
        fn remove(Remove) -> Removed;
        /// Lists a folder, ignored entries included.
        fn list(List) -> Listing;
        /// Finds files and links by name. It leaves out `.git` and what ignore files name, and
        /// follows no link below where it starts.
        fn glob(Glob) -> Found<String>;
        /// Finds lines, in the text files that `glob` would find.
        fn grep(Grep) -> Found<FileMatches>;
    } optional {
        /// Says where work happens in this world, so that a scope can be made for it. It needs no
        /// scope itself. A provider whose world is not `local` must have it.
        fn site(Survey) -> Site;
        /// Records the workspace as it is, and keeps that in this world.
        fn snapshot(Capture) -> Snapshot;
        /// Says what changed between snapshots. Fails with `not_found` if one is gone.
        fn compare(Compare) -> Comparison;
        /// Takes back what changed between snapshots. Fails as `compare` does, before any change.
        fn restore(Restore) -> Restored;
    }
}

/// The most bytes that one read gives, or one write takes.
pub const MAX_BYTES: u64 = 32 << 20;
/// The most entries, paths or lines in one reply.
pub const MAX_ITEMS: usize = 10_000;
/// Error code: a file was wanted, and the path is a folder.
pub const IS_FOLDER: &str = "is_folder";
/// Error code: a folder was wanted, and the path, or a part of it, is something else.
pub const NOT_FOLDER: &str = "not_folder";

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A FIFO, device or socket.
    #[serde(other)]
    Special,
}

/// What a caller means to do at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Read, list or search it.
    Read,
    /// Create or change it.
    Write,
    /// Remove it. A link at the end of the path is not followed.
    Remove,
}

/// What must be true of a file for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Expect {
    /// It does not exist.
    Absent,
    /// It still has the version that a read or write gave.
    Version(String),
    /// Whatever is there may be replaced.
    Anything,
}

record! {
    /// Describes a provider.
    #[derive(Clone, PartialEq)]
    pub struct Info {
        /// Where it acts: `local` for this machine. `fs` and `shell` must agree on it.
        world: String,
    }

    /// Asks where work happens.
    #[derive(Clone, Default)]
    pub struct Survey {} optional {
        /// The workspace. The default is the folder that the provider was given, or started in.
        root: String,
        /// Further folders to find: absolute, or relative to the workspace. Each must exist.
        folders: Vec<String>,
        /// Make the agent's own folder for this workspace, if it is not there.
        with_data: bool,
    }

    /// Where work happens, by real paths.
    #[derive(Clone, PartialEq)]
    pub struct Site {
        /// The workspace.
        root: String,
    } optional {
        /// The further folders, in the order asked.
        folders: Vec<String>,
        /// The agent's own folder, if that was asked for and could be made.
        data: Option<String>,
        /// The user's home folder.
        home: Option<String>,
        /// The harness's own folders there, which the agent must not reach.
        own: Vec<String>,
    }

    /// Asks where a path leads. Nothing need exist there.
    #[derive(Clone)]
    pub struct Resolve {
        /// The path.
        path: String,
        /// What for.
        access: Access,
    }

    /// Where a path leads.
    #[derive(Clone, PartialEq)]
    pub struct Resolved {
        /// The real path.
        path: String,
        /// It needs a permit.
        outside: bool,
    }

    /// Asks about a path.
    #[derive(Clone)]
    pub struct Stat {
        /// The path.
        path: String,
    }

    /// What a path leads to.
    #[derive(Clone, PartialEq)]
    pub struct Metadata {
        /// The real path.
        path: String,
        /// [`Kind::Link`] only for a link that leads nowhere.
        kind: Kind,
        /// In bytes.
        size: u64,
    } optional {
        /// When it last changed, in seconds since 1970.
        modified: Option<i64>,
        /// Its Unix permission bits.
        mode: Option<u32>,
        /// What the link says, if the path that was asked about is one.
        target: Option<String>,
    }

    /// Asks for part of a file.
    #[derive(Clone)]
    pub struct Read {
        /// The file.
        path: String,
    } optional {
        /// The first byte wanted.
        offset: u64,
        /// The most bytes wanted. The default and the maximum is [`MAX_BYTES`].
        limit: Option<u64>,
        /// Give the version too, which may cost the provider a pass over the whole file.
        versioned: bool,
    }

    /// Part of a file.
    #[derive(Clone)]
    pub struct Chunk {
        /// The real path.
        path: String,
        /// Fewer than the limit only at the end of the file.
        bytes: Blob,
        /// The size of the whole file.
        size: u64,
    } optional {
        /// If asked for: opaque, changes whenever the contents do, and outlives the process.
        version: String,
    }

    /// A file's new contents.
    #[derive(Clone)]
    pub struct Write {
        /// The file. If it is a link, its target is written.
        path: String,
        /// At most [`MAX_BYTES`].
        content: Blob,
        /// The precondition.
        expect: Expect,
    }

    /// A file that is on disk.
    #[derive(Clone, PartialEq)]
    pub struct Written {
        /// The real path.
        path: String,
        /// The version of the new contents.
        version: String,
    }

    /// Asks to remove something.
    #[derive(Clone)]
    pub struct Remove {
        /// The file, link or empty folder.
        path: String,
    }

    /// What was removed.
    #[derive(Clone, PartialEq)]
    pub struct Removed {
        /// The real path of its folder, and its name.
        path: String,
        /// What it was.
        kind: Kind,
    }

    /// Asks what a folder holds.
    #[derive(Clone)]
    pub struct List {
        /// The folder.
        path: String,
    } optional {
        /// The most entries wanted. The default and the maximum is [`MAX_ITEMS`].
        limit: Option<usize>,
    }

    /// What a folder holds.
    #[derive(Clone, PartialEq)]
    pub struct Listing {
        /// The first entries, in the byte order of their names.
        entries: Vec<Entry>,
        /// How many there are in all.
        total: usize,
    }

    /// One entry of a folder.
    #[derive(Clone, PartialEq)]
    pub struct Entry {
        /// Its name.
        name: String,
        /// What it is. Links are not followed.
        kind: Kind,
    } optional {
        /// A file's size in bytes.
        size: u64,
        /// What a link says.
        target: Option<String>,
    }

    /// Asks for files by name.
    #[derive(Clone)]
    pub struct Glob {
        /// With `*`, `?`, `**`, `[a-z]` and `{a,b}`. Without a `/` it matches names at any depth.
        pattern: String,
    } optional {
        /// The folder where the pattern starts. The default is the workspace.
        path: String,
        /// The most paths wanted. The default and the maximum is [`MAX_ITEMS`].
        limit: Option<usize>,
    }

    /// Asks for lines.
    #[derive(Clone)]
    pub struct Grep {
        /// A regular expression in ripgrep's syntax, matched within one line.
        pattern: String,
    } optional {
        /// The file or folder to search. The default is the workspace.
        path: String,
        /// Only files that match this [`Glob`] pattern or, after a `!`, that don't.
        glob: Option<String>,
        /// The pattern is plain text.
        literal: bool,
        /// Letters match in either case.
        ignore_case: bool,
        /// How many lines to add before and after each match.
        context: usize,
        /// Give only the first match of each file.
        first_only: bool,
        /// The most lines wanted. The default and the maximum is [`MAX_ITEMS`].
        limit: Option<usize>,
    }

    /// The lines found in one file.
    #[derive(Clone, PartialEq)]
    pub struct FileMatches {
        /// The file.
        path: String,
        /// In order.
        lines: Vec<Line>,
    }

    /// A line that was found.
    #[derive(Clone, PartialEq)]
    pub struct Line {
        /// Counts from 1.
        number: u64,
        /// The line without its end or, if it is long, the part around the first match.
        text: String,
    } optional {
        /// It is near a match, and is not one.
        context: bool,
        /// How many characters were left out before `text`.
        cut_before: usize,
        /// How many were left out after it.
        cut_after: usize,
    }
}

/// A search's first results, in the byte order of their paths. A path is relative to the
/// workspace if it lies there, and absolute otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found<T> {
    /// The results.
    pub items: Vec<T>,
    /// The limit left some out.
    #[serde(default)]
    pub more: bool,
    /// The first few paths that could not be searched, each as `path: reason`.
    #[serde(default)]
    pub skipped: Vec<String>,
}

impl<T> Found<T> {
    /// Takes the fields, in order.
    pub fn new(items: Vec<T>, more: bool, skipped: Vec<String>) -> Self {
        Self { items, more, skipped }
    }
}

/// Splits a [`Glob`] pattern after the plain folders that it begins with, where the search starts.
pub fn split_glob(pattern: &str) -> (&str, &str) {
    let plain = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
    pattern.split_at(pattern[..plain].rfind('/').map_or(0, |slash| slash + 1))
}

impl Chunk {
    /// Whether it holds all of the file.
    pub fn is_whole(&self) -> bool {
        self.bytes.len() as u64 >= self.size
    }
}

impl Fs {
    /// A whole file of at most [`MAX_BYTES`].
    pub async fn read_bytes(&self, path: &str) -> Result<Blob> {
        let chunk = self.read(Read::new(path)).await?;
        if chunk.is_whole() {
            return Ok(chunk.bytes);
        }
        let message = format!("`{path}` is larger than {} MiB", MAX_BYTES >> 20);
        Err(Error::new(code::INVALID, message).remedy("read it in parts"))
    }

    /// A whole file of UTF-8 or UTF-16, with no byte order mark and with `\n` for each line end.
    pub async fn read_text(&self, path: &str) -> Result<String> {
        Ok(decode(&self.read_bytes(path).await?, path)?.0)
    }

    /// Creates a file, or replaces whatever it holds. It keeps its byte order mark and that mark's
    /// encoding, and its `\r\n` line ends unless `text` has a `\r`. For exact bytes, use `write`.
    pub async fn write_text(&self, path: &str, text: impl Into<String>) -> Result<Written> {
        let text = text.into();
        let mut head = Read::new(path);
        head.limit = Some(64 << 10);
        // If the file can't be had, the write says why.
        let head = self.read(head).await;
        let bytes = encode_replacement(head.as_ref().map_or(&[], |it| &it.bytes), &text);
        self.write(Write::new(path, bytes, Expect::Anything)).await
    }
}
