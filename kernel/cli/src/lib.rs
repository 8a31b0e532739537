//! The launcher: it reads the command line, composes a profile, boots it and runs one command.

mod arguments;
mod builtin;
mod grammar;
mod launch;
mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use harness_kernel::compose::{Composition, Shelf, Stock};
use harness_kernel::load::{Linked, Loader};
use harness_kernel::{Assembly, user_folders};
use harness_sdk::protocol::Folders;
use harness_sdk::{Error, Result};

use arguments::{Action, Arguments};

const STOCK: Stock = include!(concat!(env!("OUT_DIR"), "/stock.rs"));
const MAX_WORKERS: usize = 4;

/// Runs the command line of this process, with `linked` as the last place to look for plugins.
pub fn main(linked: &[Linked]) -> ExitCode {
    report::install_log();
    let words: Vec<OsString> = std::env::args_os().collect();
    let prepared = user_folders().and_then(|folders| {
        let shelf = Shelf::new(STOCK, &folders.config);
        Ok((Arguments::parse(&words, &shelf)?, shelf, folders))
    });
    let status = match prepared {
        Ok((arguments, shelf, folders)) => run(&arguments, &shelf, folders, linked)
            .unwrap_or_else(|error| report::failure(&error, arguments.on_failure.as_ref())),
        Err(error) => report::failure(&error, None),
    };
    status.into()
}

fn run(arguments: &Arguments, shelf: &Shelf, folders: Folders, linked: &[Linked]) -> Result<u8> {
    let loader = Loader::new(&folders, install_prefix().as_deref(), linked);
    let assembly = Assembly::new(Composition::new(shelf, &arguments.layers)?, &loader);
    enter_workspace(arguments, shelf)?;
    match &arguments.action {
        Action::ShowConfig => builtin::show_config(&assembly),
        Action::ListPlugins { json } => block_on(builtin::list_plugins(&assembly, folders, *json)),
        Action::Run { name, only, invocation } => {
            block_on(launch::run(&assembly, folders, name, only.as_deref(), invocation))
        }
    }
}

fn block_on(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(cores.min(MAX_WORKERS)).enable_all().build()?;
    let status = runtime.block_on(work);
    // A thread that is still blocked in a plugin must not hold up the exit.
    runtime.shutdown_background();
    status
}

/// The folder above the one that this program is in.
fn install_prefix() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.canonicalize().ok()?.parent()?.parent()?.into())
}

/// Done after the config is read, so that paths on the command line mean what the user saw.
fn enter_workspace(arguments: &Arguments, shelf: &Shelf) -> Result<()> {
    let workspace = arguments.workspace.as_deref().unwrap_or(Path::new("."));
    let config = workspace.join(".harness/config.toml");
    if let Ok(real) = config.canonicalize() {
        let mut read = arguments.layers.files.iter().cloned().chain([shelf.user_config()]);
        if !read.any(|file| file.canonicalize().is_ok_and(|file| file == real)) {
            tracing::warn!(
                "ignoring {0}, since a repository's config can start programs and redirect keys\n  \
                 if you trust it, pass `--config {0}`",
                config.display()
            );
        }
    }
    std::env::set_current_dir(workspace).map_err(|error| {
        Error::config(format!("cannot work in {}: {error}", workspace.display()))
            .remedy("give `--workspace` a folder that exists")
    })
}
