//! What the program that composed the rows offers to them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::hook::Serial;
use crate::{Error, record, service};

service! {
    /// The launcher, or a program that embeds the kernel. A test bench has none.
    pub struct Host = "host" version 1;
    pub trait HostProvider {
        /// Describes it.
        fn about(()) -> About;
        /// Reads the config again, and swaps each row whose config or code has changed. Call it
        /// when no work is under way. If the new config is unfit, it fails and changes nothing.
        fn reload(Reload) -> Vec<Change>;
    } optional {
        /// Every row, in order.
        fn rows(()) -> Vec<Row>;
    }
}

/// Asked once all rows have started, and after a reload that changed one. An error fails the boot.
/// It is for checks across rows that don't need each other. Answer `None`.
pub struct Booted;

impl Serial for Booted {
    const NAME: &'static str = "host/booted";
    type Input = ();
    type Output = bool;
}

/// Asked before a reload reads anything. An error refuses the reload. Answer `None`.
pub struct Reloading;

impl Serial for Reloading {
    const NAME: &'static str = "host/reloading";
    type Input = ();
    type Output = bool;
}

/// Asked before any row stops for good, so that background work that needs other rows can end. All
/// the listeners together have 10 seconds. Answer `None`.
pub struct Closing;

impl Serial for Closing {
    const NAME: &'static str = "host/closing";
    type Input = ();
    type Output = bool;
}

/// What a reload did with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fate {
    /// It is new, and runs.
    Started,
    /// Its new form runs.
    Swapped,
    /// It is gone from the config, and has stopped.
    Stopped,
    /// It no longer runs, and the change's error says why. No waterfall runs until it is back, or is
    /// gone from the config, since it may have been a check.
    Lost,
    /// It is as it was, and the change's error says why.
    #[serde(other)]
    Kept,
}

record! {
    /// Describes the host.
    #[derive(Clone)]
    pub struct About {
        /// The profile's name, or its file's absolute path.
        profile: String,
    } optional {
        /// The launcher's executable.
        program: Option<PathBuf>,
        /// The files and folders from which a reload would take config or code, by their absolute paths.
        files: Vec<PathBuf>,
    }

    /// One row of the profile, as it is now.
    #[derive(Clone, PartialEq)]
    pub struct Row {
        /// Its id.
        id: String,
        /// Its plugin's name.
        name: String,
        /// As `plugins list` gives it, such as `active` or `disabled`.
        state: String,
    } optional {
        /// Its plugin's version.
        version: String,
        /// The library's path, the command, or `linked`.
        source: String,
    }

    /// Asks for a reload.
    #[derive(Clone, Default)]
    pub struct Reload {} optional {
        /// Rows that must not be swapped, such as the caller's own.
        keep: Vec<String>,
        /// From now on run every row of the profile, also under a subcommand that began with a few.
        whole_profile: bool,
    }

    /// A row that differed from the config.
    #[derive(Clone)]
    pub struct Change {
        /// Its id.
        row: String,
        /// What became of it.
        fate: Fate,
    } optional {
        /// Why it was kept or lost.
        error: Option<Error>,
    }
}
