//! Recording a workspace, and putting it back: bytes, modes, links and folders.
//!
//! Paths are relative to the workspace. No `.git` is ever read into a snapshot, or changed.

use harness_sdk::prelude::*;

/// What became of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It came to exist.
    Added,
    /// It ceased to.
    Removed,
    /// Its contents, mode or kind changed.
    #[serde(other)]
    Modified,
}

record! {
    /// Asks for a snapshot.
    #[derive(Clone, Default, PartialEq)]
    pub struct Capture {} optional {
        /// Larger files are left out. The default is the provider's.
        max_file_bytes: Option<u64>,
        /// With more entries than this it fails with `invalid`, and soon.
        max_files: Option<u64>,
        /// Likewise if they hold more than this.
        max_bytes: Option<u64>,
        /// What these snapshots recorded is recorded again, even if it is ignored by now.
        covering: Vec<String>,
    }

    /// A recorded state.
    #[derive(Clone, PartialEq)]
    pub struct Snapshot {
        /// Opaque, and outlives the process. It holds only for this workspace.
        id: String,
    } optional {
        /// How many entries it holds.
        files: u64,
        /// The first of what it leaves out.
        uncovered: Vec<Excepted>,
        /// How many more there are.
        more_uncovered: u64,
    }

    /// A path that was left out or left alone.
    #[derive(Clone, PartialEq)]
    pub struct Excepted {
        /// A folder's ends in `/`.
        path: String,
        /// A few words, such as `ignored`.
        reason: String,
    }

    /// Asks what differs.
    #[derive(Clone)]
    pub struct Compare {
        /// Oldest first. A path is compared from before its first change in them to after its last.
        stretches: Vec<Stretch>,
    } optional {
        /// Also give a unified diff, of at most about this many bytes.
        patch_bytes: u64,
        /// The limits under which the snapshots were taken.
        limits: Option<Capture>,
    }

    /// What differs.
    #[derive(Clone, Default, PartialEq)]
    pub struct Comparison {} optional {
        /// The first paths, in order.
        changed: Vec<Changed>,
        /// How many more there are.
        more: u64,
        /// The first paths that are known to differ too, but whose contents were left out.
        unrecorded: Vec<Excepted>,
        /// The diff, if it was asked for.
        patch: String,
    }

    /// One path that differs.
    #[derive(Clone, PartialEq)]
    pub struct Changed {
        /// A folder's ends in `/`.
        path: String,
        /// How.
        change: Change,
    }

    /// Asks to take changes back.
    #[derive(Clone)]
    pub struct Restore {
        /// The stretches of time whose changes go, oldest first. What changed between two of them,
        /// or after the last, is somebody else's work.
        stretches: Vec<Stretch>,
    } optional {
        /// Put back even the paths that somebody else has changed too.
        force: bool,
        /// Only say what would happen.
        dry_run: bool,
        /// Also give a unified diff of that, of at most about this many bytes.
        patch_bytes: u64,
        /// The limits under which the snapshots were taken.
        limits: Option<Capture>,
    }

    /// Two snapshots, by their ids.
    #[derive(Clone, PartialEq)]
    pub struct Stretch {
        /// At its start.
        before: String,
    } optional {
        /// At its end. Without it, the stretch lasts until the next one or until now, and any change
        /// in it may be somebody else's.
        after: Option<String>,
    }

    /// What a restore did, or would do.
    #[derive(Clone, Default, PartialEq)]
    pub struct Restored {} optional {
        /// What it changed.
        done: Comparison,
        /// The first paths that it left, so as to spare what may be somebody else's work.
        skipped: Vec<Excepted>,
        /// The first that it could not put back.
        failed: Vec<Excepted>,
        /// How many more of those two there are.
        more: u64,
        /// The first of what a snapshot leaves out now.
        uncovered: Vec<Excepted>,
        /// Restoring this undoes it. Absent after a dry run.
        undo: Option<Stretch>,
    }
}
