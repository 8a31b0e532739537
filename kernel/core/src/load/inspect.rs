//! Reads a library as a file before any of it runs. The system's loader would die of SIGBUS on a
//! truncated one, and would run a foreign one's initialisers.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use harness_abi::SYMBOL_PREFIX;
use harness_sdk::{Error, Result};
use object::read::NameOrOrdinal;
use object::{Architecture, Object, ObjectSection, ObjectSegment};

const MAGIC: &[u8] = if cfg!(target_os = "macos") { b"\xcf\xfa\xed\xfe" } else { b"\x7fELF" };

/// The name of the plugin's exported header.
pub fn entry_symbol(path: &Path) -> Result<String> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut start = Vec::new();
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
    if !MAGIC.starts_with(&start) {
        return Err(foreign("it is not a shared library for this system"));
    }
    let damaged = || {
        Error::config(format!("it is truncated or damaged ({length} bytes)"))
            .remedy("build or copy it again")
    };
    #[expect(unsafe_code, reason = "mapping spares reading the symbol tables")]
    // SAFETY: the file is a private copy, or part of the install, which is never written in place.
    let bytes = unsafe { memmap2::Mmap::map(&file) }?;
    let library = object::File::parse(&*bytes).map_err(|_| damaged())?;
    let segments = library.segments().map(|segment| segment.file_range());
    let mut ranges = segments.chain(library.sections().filter_map(|section| section.file_range()));
    if ranges.any(|(start, size)| start.saturating_add(size) > length) {
        return Err(damaged());
    }
    if own_architecture().is_some_and(|ours| ours != library.architecture()) {
        return Err(Error::config(format!("it was built for {:?}", library.architecture()))
            .remedy(format!("build it for {}", std::env::consts::ARCH)));
    }
    let mut entries = library.exports().map_err(|_| damaged())?.flatten().filter_map(|export| {
        let NameOrOrdinal::Name(name) = export.name() else { return None };
        // Mach-O puts an underscore before every name.
        let name = std::str::from_utf8(name).ok()?.trim_start_matches('_');
        name.starts_with(SYMBOL_PREFIX).then(|| name.to_owned())
    });
    match (entries.next(), entries.next()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) => {
            Err(Error::config(format!("it exports both {one} and {other}"))
                .remedy("a plugin's crate must not depend on another plugin's"))
        }
        (None, _) => Err(foreign("it is a library, but not a harness plugin")),
    }
}

fn foreign(cause: &str) -> Error {
    Error::config(cause).remedy("use a library built from a crate that calls `plugin!`")
}

fn own_architecture() -> Option<Architecture> {
    match std::env::consts::ARCH {
        "x86_64" => Some(Architecture::X86_64),
        "aarch64" => Some(Architecture::Aarch64),
        _ => None,
    }
}
