//! The JSON that the kernel and a plugin exchange. The rest of the SDK writes and reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use tracing::Level;

use crate::{Scope, record};

/// The kernel's own call targets. The method is the name of the hook or list.
#[doc(hidden)]
pub mod target {
    /// Runs a waterfall. The envelope's last handler is its end, and each listener's `next`.
    pub const WATERFALL: &str = "@waterfall";
    /// Asks listeners in order, until one answers something other than `null`.
    pub const SERIAL: &str = "@serial";
    /// Tells observers, without waiting for them.
    pub const EMIT: &str = "@emit";
    /// Answers with a stream of the contributions that the caller's scope can see.
    pub const LIST: &str = "@list";
    /// Answers whether the service that the method names has a provider, and wakes none.
    pub const PROVIDED: &str = "@provided";
}

/// What can be registered. Each takes an [`Entry`]; all but a contribution take one handler.
#[doc(hidden)]
pub mod kind {
    /// A service named in the manifest's `provides`.
    pub const SERVICE: &str = "service";
    /// A waterfall listener.
    pub const WATERFALL: &str = "waterfall";
    /// A serial listener.
    pub const SERIAL: &str = "serial";
    /// An observer.
    pub const EMIT: &str = "emit";
    /// An item in a list.
    pub const CONTRIBUTION: &str = "contribution";
    /// A handler to call when the plugin unloads.
    pub const UNDO: &str = "undo";
}

record! {
    /// What a plugin says of itself before it starts.
    #[derive(Clone, PartialEq)]
    pub struct Manifest {
        /// Its name in profiles.
        name: String,
    } optional {
        /// Its own version.
        version: String,
        /// One line on what it does.
        description: String,
        /// The services that it registers.
        provides: Vec<Contract>,
        /// The services that must be running before it starts.
        needs: Vec<Contract>,
        /// The services that it calls if they are there.
        uses: Vec<Contract>,
        /// It holds something, such as a port, that its replacement can't take until it stops.
        exclusive: bool,
        /// It registers nothing but services, so it need not load until one is called.
        lazy: bool,
        /// Its start only registers, and one config always gives the same registrations. So they
        /// may be cached, and it need not load until one of them is called.
        declarative: bool,
        /// The JSON Schema of its config.
        config: Value,
    }

    /// A service's name and version.
    #[derive(Clone, PartialEq)]
    pub struct Contract {
        /// The name that callers resolve.
        name: String,
        /// Changes only if the contract breaks; new methods and optional fields leave it.
        version: u32,
    }

    /// What a plugin is started with.
    pub struct Setup {
        /// The id of its row.
        row: String,
        /// Its config, already checked against its schema.
        config: Value,
        /// Where it may keep files.
        folders: Folders,
    }

    /// The user's folders. They may not exist yet.
    #[derive(Clone, PartialEq)]
    pub struct Folders {
        /// What the user writes.
        config: PathBuf,
        /// What must be kept.
        data: PathBuf,
        /// What can be made again.
        cache: PathBuf,
    }

    /// The head of a registration. A contribution has its value in one more field, `item`.
    pub struct Entry {
        /// The service, hook or list.
        name: String,
    } optional {
        /// Lower comes first; equals go by row order.
        priority: i32,
        /// Limits a contribution to calls whose scope matches this.
        scope: Option<Scope>,
        /// What a service answers while it has nothing stored.
        vacancy: Option<Vacancy>,
    }

    /// Answers that hold while nothing is at a path, for any request whose scope has no identity.
    /// The host may give them in place of a declarative plugin that has yet to load.
    #[derive(Clone, PartialEq)]
    pub struct Vacancy {
        /// A file or folder on the plugin's machine.
        path: PathBuf,
    } optional {
        /// Each one's head, by its method.
        answers: BTreeMap<String, Value>,
    }
}

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// A level as the boundary numbers it.
#[doc(hidden)]
pub fn level_number(level: Level) -> u8 {
    (1..).zip(LEVELS).find_map(|(number, each)| (each == level).then_some(number)).unwrap_or(0)
}

/// The level that has this number.
#[doc(hidden)]
pub fn level_from_number(number: u8) -> Option<Level> {
    LEVELS.get(usize::from(number).checked_sub(1)?).copied()
}
