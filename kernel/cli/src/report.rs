//! Errors and diagnostics on standard error, and the exit statuses that go with them.

use std::fmt::{self, Write as _};
use std::io::Write;

use harness_sdk::command::{print, printable};
use harness_sdk::{Error, code};
use serde_json::{Map, Value, json};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const FAILED: u8 = 1;
const BAD_CONFIG: u8 = 2;
pub const INTERRUPTED: u8 = 130;

/// Shows `error`, also on standard output if there is a `form` for that, and gives the status.
pub fn failure(error: &Error, form: Option<&Map<String, Value>>) -> u8 {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
    if let Some(mut form) = form.cloned() {
        form.insert("error".into(), json!(error));
        let _ = print(&format!("{}\n", Value::from(form)));
    }
    match error.code.as_str() {
        code::CONFIG => BAD_CONFIG,
        code::CANCELLED => INTERRUPTED,
        _ => FAILED,
    }
}

/// Shows warnings and errors, or the level that `HARNESS_LOG` names.
pub fn install_log() {
    let level = std::env::var("HARNESS_LOG").ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(LevelFilter::WARN), |level| level.parse());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(*level.as_ref().unwrap_or(&LevelFilter::WARN))
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .event_format(Plain);
    let _ = tracing::subscriber::set_global_default(subscriber.finish());
    if level.is_err() {
        tracing::warn!("HARNESS_LOG must be off, error, warn, info, debug or trace");
    }
}

/// Warnings are for the user. The lower levels are for developers, and name their module.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut text, mut module) = (String::new(), event.metadata().target().to_owned());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => drop(write!(text, "{value:?}")),
            // Set on events from a loaded library.
            "module" => module = format!("{value:?}").replace('"', ""),
            name => drop(write!(text, " {name}={value:?}")),
        });
        let text = printable(&text);
        match *event.metadata().level() {
            Level::ERROR => writeln!(out, "error: {text}"),
            Level::WARN => writeln!(out, "warning: {text}"),
            level => writeln!(out, "{} {module}: {text}", level.as_str().to_lowercase()),
        }
    }
}
