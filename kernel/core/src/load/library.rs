//! Loads a shared library and checks its ABI. Libraries are never unloaded: their code may still
//! be behind any blob, stream or handler.

#![expect(unsafe_code, reason = "loading code can't be checked by the compiler")]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use harness_abi::abi_stable::StableAbi;
use harness_abi::abi_stable::abi_stability::abi_checking::{
    AbiInstabilityErrors, CheckingGlobals, check_layout_compatibility_with_globals,
};
use harness_abi::abi_stable::library::{AbiHeaderRef, LibHeader};
use harness_abi::abi_stable::std_types::RStr;
use harness_abi::abi_stable::type_layout::TypeLayout;
use harness_abi::{Log, Plugin, RootRef, VERSION};
use harness_sdk::protocol::{level_from_number, level_number};
use harness_sdk::{Error, Result};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use tempfile::TempPath;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::cache::{Stamp, stamp};
use super::{inspect, sameness};

/// So that a file is loaded once for as long as it is unchanged.
static LOADED: Mutex<BTreeMap<Stamp, RootRef>> = Mutex::new(BTreeMap::new());

/// Opens the plugin at `path`. With `copy_to`, it loads a private copy made in that folder:
/// writing over a loaded file crashes the process, and reopening a path gives the old code.
pub fn open(path: &Path, copy_to: Option<&Path>) -> Result<Plugin> {
    root(path, copy_to).and_then(open_root).map_err(|error| {
        let remedy = error.remedy.clone().unwrap_or_else(|| "check the path in `use`".into());
        Error::config(format!("cannot load {}: {}", path.display(), error.message)).remedy(remedy)
    })
}

/// Opens a plugin that is linked into this program.
pub fn open_linked(header: &'static LibHeader) -> Result<Plugin> {
    if !header.layout().is_some_and(|layout| std::ptr::eq(layout, RootRef::LAYOUT)) {
        check_abi(header)?;
    }
    // SAFETY: its layout is our own, or was just checked.
    open_root(unsafe { header.unchecked_layout() }?)
}

/// Passes if the two are the same, or differ only by fields at the ends of function tables.
///
/// abi_stable's own check refuses an older plugin in a newer host, so both directions are tried.
pub fn check_layouts(host: &'static TypeLayout, plugin: &'static TypeLayout) -> Result<()> {
    if sameness::are_same(host, plugin) {
        return Ok(());
    }
    let check = |a, b| check_layout_compatibility_with_globals(a, b, &CheckingGlobals::new());
    check(host, plugin).or_else(|errors| check(plugin, host).map_err(|_| errors)).map_err(
        |errors| {
            other_abi(&format!("its types differ from those of ABI {VERSION}{}", culprit(&errors)))
        },
    )
}

fn root(path: &Path, copy_to: Option<&Path>) -> Result<RootRef> {
    if !fs::metadata(path)?.is_file() {
        return Err(Error::config("it is not a file"));
    }
    let stamp = stamp(path)?;
    if let Some(root) = LOADED.lock().get(&stamp) {
        return Ok(*root);
    }
    let copy = copy_to.map(|folder| private_copy(path, folder)).transpose()?;
    let header = header(copy.as_deref().unwrap_or(path))?;
    check_abi(header)?;
    // SAFETY: the layout was just checked.
    let root: RootRef = unsafe { header.unchecked_layout() }?;
    root.forward_logs()(Log { max_level, write });
    LOADED.lock().insert(stamp, root);
    Ok(root)
}

fn private_copy(path: &Path, folder: &Path) -> io::Result<TempPath> {
    let mut name = tempfile::Builder::new();
    let name = name.prefix("plugin-").suffix(std::env::consts::DLL_SUFFIX).rand_bytes(12);
    let in_folder = fs::create_dir_all(folder).and_then(|()| name.tempfile_in(folder));
    let mut copy = in_folder.or_else(|_| name.tempfile())?;
    io::copy(&mut File::open(path)?, copy.as_file_mut())?;
    Ok(copy.into_temp_path())
}

fn header(path: &Path) -> Result<&'static LibHeader> {
    let symbol = inspect::entry_symbol(path)?;
    // SAFETY: this runs the library's initialisers. It is whole, and exports a plugin's header;
    // beyond that, a plugin in this process is trusted code.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
        .map_err(|error| Error::from(error).remedy("build it again on this system"))?;
    // SAFETY: a symbol with this prefix is a `LibHeader`, whose magic bytes `upgrade` verifies.
    let header = unsafe { library.get::<AbiHeaderRef>(symbol.as_str()) }.map(|header| *header);
    std::mem::forget(library);
    header?.upgrade().map_err(|_| other_abi("its header is not that of a harness plugin"))
}

fn check_abi(header: &LibHeader) -> Result<()> {
    let theirs = header.version_strings().version;
    if theirs.split('.').next() != VERSION.split('.').next() {
        return Err(other_abi(&format!(
            "it was built for ABI {theirs}, and this harness has {VERSION}"
        )));
    }
    let layout = header.layout().ok_or_else(|| other_abi("it does not describe its types"))?;
    check_layouts(RootRef::LAYOUT, layout)
}

fn other_abi(cause: &str) -> Error {
    Error::config(cause).remedy("build it again with this version's SDK")
}

/// The full report runs to a thousand lines; the path to the first difference is what helps.
fn culprit(errors: &AbiInstabilityErrors) -> String {
    use harness_abi::abi_stable::type_layout::TLFieldOrFunction::{Field, Function};
    let first = errors.errors.iter().find(|error| !error.errs.is_empty());
    let trace = first.into_iter().flat_map(|error| &error.stack_trace);
    let names = trace.map(|step| match &step.found {
        Field(field) => field.name(),
        Function(function) => function.name.as_str(),
    });
    let mut names: Vec<_> = names.filter(|name| name.starts_with(char::is_alphabetic)).collect();
    names.dedup();
    if names.is_empty() { String::new() } else { format!(", at `{}`", names.join(".")) }
}

fn open_root(root: RootRef) -> Result<Plugin> {
    root.open()().into_result().map_err(Error::from_failure)
}

extern "C" fn max_level() -> u8 {
    LevelFilter::current().into_level().map_or(0, level_number)
}

extern "C" fn write(level: u8, module: RStr<'_>, message: RStr<'_>) {
    let module = module.as_str();
    match level_from_number(level) {
        Some(Level::ERROR) => tracing::error!(module, "{message}"),
        Some(Level::WARN) => tracing::warn!(module, "{message}"),
        Some(Level::INFO) => tracing::info!(module, "{message}"),
        Some(Level::DEBUG) => tracing::debug!(module, "{message}"),
        _ => tracing::trace!(module, "{message}"),
    }
}
