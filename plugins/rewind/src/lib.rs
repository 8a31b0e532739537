//! Checkpoints the workspace, and takes files and conversation back.

mod command;
mod diff;
mod events;
mod record;
mod report;
mod rewind;
mod slash;
mod tell;
mod timeline;

use std::num::NonZeroU64;

use harness_sdk::command::Command;
use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::fs::snapshots::Capture;
use harness_seams::gc::Gc;
use harness_seams::scope::{WORKSPACE, Workspace};
use harness_seams::session::Session;
use harness_seams::slash::Slash;

/// The most of a diff that is shown.
const PATCH_BYTES: u64 = 256 << 10;

/// How many times the limits a folder may grow to once it has a checkpoint.
const HEADROOM: u64 = 5;

plugin! {
    name: "rewind",
    config: Config,
    needs: [Session],
    uses: [Fs, Gc, Workspace],
    adds: [
        Slash::new("rewind", "Take the files, the conversation or both back", slash::run)
            .arguments(slash::ARGUMENTS)
            .complete(slash::complete),
        Slash::new("diff", "Show what this session has changed", diff::run)
            .arguments(diff::ARGUMENTS)
            .anytime(),
        Command::new("sessions rewind", command::run),
    ],
    start: async |cx: Context, config| {
        record::listen(&cx, config)?;
        tell::listen(&cx)
    },
}

/// What a checkpoint covers.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Take checkpoints. Without them only the conversation can be rewound.
    checkpoints: bool,
    /// Larger files are left out.
    max_file_bytes: u64,
    /// A folder with more files and folders than this, ignored ones aside, gets no checkpoint.
    max_files: u64,
    /// Nor does one whose files hold more than this.
    max_bytes: u64,
    /// Nor one whose checkpoint takes more seconds than this.
    timeout_s: NonZeroU64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            checkpoints: true,
            max_file_bytes: 16 << 20,
            max_files: 200_000,
            max_bytes: 1 << 30,
            timeout_s: const { NonZeroU64::new(30).expect("it is not zero") },
        }
    }
}

impl Config {
    fn limits(&self) -> Capture {
        let limits = Capture::new().max_file_bytes(self.max_file_bytes);
        limits.max_files(self.max_files).max_bytes(self.max_bytes)
    }

    /// For the snapshots that make an earlier one usable. A turn that floods the folder is just the
    /// one that people want to take back.
    fn later_limits(&self) -> Capture {
        let limits = self.limits().max_files(self.max_files.saturating_mul(HEADROOM));
        limits.max_bytes(self.max_bytes.saturating_mul(HEADROOM))
    }
}

/// The files of one folder, as if it were the workspace. The scope's grants still hold.
fn fs_in(cx: &Context, folder: &str) -> Result<Fs> {
    Ok(cx.narrow(&Scope::default().label(WORKSPACE, folder))?.service())
}
