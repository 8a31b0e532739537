//! Warnings and diagnostics from the kernel and every plugin: on standard error, and in a file.

use std::ffi::OsString;
use std::fmt::{self, Write as _};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use harness_sdk::command::printable;
use harness_sdk::{Error, Result};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

const VARIABLE: &str = "HARNESS_LOG";
const FILE_VARIABLE: &str = "HARNESS_LOG_FILE";
/// Only for an isolated plugin's process.
const VERBOSITY_VARIABLE: &str = "HARNESS_LOG_VERBOSITY";
/// A file past this size is moved to `FILE.1` at the start.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// What the command line asks for.
pub struct Wishes {
    /// How many times `-v` was given.
    pub verbosity: u8,
    pub file: Option<PathBuf>,
}

impl Wishes {
    /// What passes them on to an isolated plugin's process.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let file = self.path().and_then(|path| std::path::absolute(path).ok());
        let file = file.map(|path| (FILE_VARIABLE.into(), path.into()));
        file.into_iter()
            .chain([(VERBOSITY_VARIABLE.into(), self.verbosity.to_string().into())])
            .collect()
    }

    /// Those of the host, in that process.
    pub fn inherited() -> Self {
        let verbosity = std::env::var(VERBOSITY_VARIABLE).ok().and_then(|it| it.parse().ok());
        Self { verbosity: verbosity.unwrap_or(0), file: None }
    }

    fn path(&self) -> Option<PathBuf> {
        let named = || std::env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty());
        self.file.clone().or_else(|| named().map(PathBuf::from))
    }
}

/// Until it is set, only warnings and errors show.
static SINKS: OnceLock<Sinks> = OnceLock::new();

struct Sinks {
    screen: Levels,
    file: Option<(File, Levels)>,
}

/// The level for all, and those for modules whose names begin so.
#[derive(Clone)]
struct Levels(LevelFilter, Vec<(String, LevelFilter)>);

struct Diagnostics;

pub fn install() {
    let _ = tracing::subscriber::set_global_default(Diagnostics);
}

/// Call it before any plugin loads, since each asks once how much is wanted. With a file,
/// `HARNESS_LOG` is about that, and the screen has only what `-v` asks for.
pub fn configure(wishes: &Wishes) -> Result<()> {
    let asked = std::env::var(VARIABLE)
        .ok()
        .filter(|text| !text.is_empty())
        .map(|text| Levels::parse(&text));
    if let Some(None) = asked {
        tracing::warn!(
            "{VARIABLE} must be off, error, warn, info, debug or trace, with any more as `,MODULE=LEVEL`"
        );
    }
    let file = wishes.path().map(|path| open(&path)).transpose()?;
    let (asked, all) = (asked.flatten(), |level| Levels(level, Vec::new()));
    let mut screen = asked.clone().filter(|_| file.is_none()).unwrap_or(all(LevelFilter::WARN));
    screen.0 = match wishes.verbosity {
        0 => screen.0,
        1 => screen.0.max(LevelFilter::INFO),
        2 => screen.0.max(LevelFilter::DEBUG),
        _ => LevelFilter::TRACE,
    };
    let file = file.map(|file| (file, asked.unwrap_or(all(LevelFilter::DEBUG))));
    let _ = SINKS.set(Sinks { screen, file });
    tracing::callsite::rebuild_interest_cache();
    Ok(())
}

fn open(path: &Path) -> Result<File> {
    if path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > MAX_FILE_BYTES) {
        let _ = std::fs::rename(path, path.with_added_extension("1"));
    }
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(|error| {
        Error::config(format!("cannot open the log file: {error}")).at(path.display()).remedy(
            format!("give `--log-file` or {FILE_VARIABLE} a file in a folder that you can write"),
        )
    })
}

impl Levels {
    fn parse(text: &str) -> Option<Self> {
        let mut levels = Self(LevelFilter::WARN, Vec::new());
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                Some((module, level)) => levels.1.push((plain(module), level.parse().ok()?)),
                None => levels.0 = part.parse().ok()?,
            }
        }
        Some(levels)
    }

    fn most(&self) -> LevelFilter {
        self.1.iter().map(|(_, level)| *level).fold(self.0, Ord::max)
    }

    fn admits(&self, module: &str, level: Level) -> bool {
        let module = plain(module);
        let fitting = self.1.iter().filter(|(start, _)| module.starts_with(start));
        level <= fitting.max_by_key(|(start, _)| start.len()).map_or(self.0, |(_, level)| *level)
    }
}

/// So that a plugin's name stands for its crate.
fn plain(module: &str) -> String {
    module.replace('-', "_").trim_start_matches("harness_").into()
}

impl Diagnostics {
    fn most() -> LevelFilter {
        let most = |sinks: &Sinks| {
            sinks.file.iter().map(|(_, levels)| levels.most()).fold(sinks.screen.most(), Ord::max)
        };
        SINKS.get().map_or(LevelFilter::WARN, most)
    }
}

impl Subscriber for Diagnostics {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Self::most()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(Self::most())
    }

    fn event(&self, event: &Event<'_>) {
        let (mut text, mut module) = (String::new(), event.metadata().target().to_owned());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => drop(write!(text, "{value:?}")),
            // Set on events from a loaded library.
            "module" => module = format!("{value:?}").replace('"', ""),
            name => drop(write!(text, " {name}={value:?}")),
        });
        let (level, text, sinks) = (*event.metadata().level(), printable(&text), SINKS.get());
        let word = level.as_str().to_lowercase();
        if sinks.is_none_or(|sinks| sinks.screen.admits(&module, level)) {
            // Warnings are for the user. The lower levels are for developers, and name their module.
            let line = match level {
                Level::ERROR => format!("error: {text}\n"),
                Level::WARN => format!("warning: {text}\n"),
                _ => format!("{word} {module}: {text}\n"),
            };
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
        if let Some((file, levels)) = sinks.and_then(|sinks| sinks.file.as_ref())
            && levels.admits(&module, level)
        {
            let mut line = String::new();
            let _ = SystemTime.format_time(&mut Writer::new(&mut line));
            let _ = writeln!(
                line,
                " {} {word} {module}: {}",
                std::process::id(),
                text.replace('\n', "\\n")
            );
            let _ = { file }.write_all(line.as_bytes());
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
