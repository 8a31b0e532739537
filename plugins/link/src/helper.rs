//! Finds the helper on this machine, and what it needs in order to run on another.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use object::read::{Object, ObjectSection, ReadCache};
use object::{Architecture, BinaryFormat};

const SHIPPED: &str = "lib/harness/helper";

pub struct Helper {
    /// Differs whenever its contents do.
    pub name: String,
    pub program: Part,
    /// Its loader and libraries, for a machine that has others. None if it is static, or was
    /// configured.
    pub libraries: Vec<Part>,
    /// What `uname -s` says where it can run.
    pub system: &'static str,
    /// What `uname -m` may say there, if that is known.
    pub processors: &'static [&'static str],
}

/// A file to copy over. It is held open, so that an upgrade meanwhile can't change it.
pub struct Part {
    /// Its name there: safe in a script without quotes.
    pub name: String,
    pub file: File,
    pub size: u64,
}

impl Helper {
    pub async fn find(cx: &Context, configured: Option<PathBuf>) -> Result<Self> {
        let launcher = cx.service::<Host>().about(()).await.ok().and_then(|about| about.program);
        cx.blocking(move || {
            let is_own = configured.is_none();
            let path = configured.map_or_else(|| installed(launcher), Ok)?;
            Self::read(&path, is_own).map_err(|error| {
                Error::config(format!("cannot use the helper: {}", error.message))
                    .at(path.display())
                    .remedy(format!("set `helper` in row `link` to an install's {SHIPPED}"))
            })
        })
        .await
    }

    /// Reads only the headers, unless the linker left no digest in them.
    fn read(path: &Path, is_own: bool) -> Result<Self> {
        let program = Part::open("helper", path)?;
        let headers = ReadCache::new(&program.file);
        let binary = object::File::parse(&headers)
            .map_err(|_| Error::failed("it is not a program for Linux or macOS"))?;
        let digest = match (binary.build_id()?, binary.mach_uuid()?) {
            (Some(id), _) => xxhash_rust::xxh3::xxh3_128(id),
            (_, Some(id)) => u128::from_be_bytes(id),
            _ => xxhash_rust::xxh3::xxh3_128(&std::fs::read(path)?),
        };
        // The loader is run here, and another's helper may name any program as its loader.
        let loader = binary.section_by_name(".interp").filter(|_| is_own);
        let loader = loader.and_then(|section| section.data().ok());
        let loader = loader.and_then(|text| text.split(|byte| *byte == 0).next());
        let libraries = loader.and_then(|it| libraries(OsStr::from_bytes(it).as_ref(), path));
        let system = if binary.format() == BinaryFormat::Elf { "Linux" } else { "Darwin" };
        let processors: &[&str] = match binary.architecture() {
            Architecture::X86_64 => &["x86_64", "amd64"],
            Architecture::Aarch64 => &["aarch64", "arm64"],
            _ => &[],
        };
        let name = format!("{digest:032x}-{}", program.size);
        Ok(Self { name, program, libraries: libraries.unwrap_or_default(), system, processors })
    }
}

impl Part {
    fn open(name: &str, path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        Ok(Self { name: name.into(), size: file.metadata()?.len(), file })
    }
}

/// A program that embeds the kernel is no launcher, and uses the install that is on `PATH`.
fn installed(launcher: Option<PathBuf>) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let on_path = on_path.map(|folder| folder.join("harness")).find(|file| file.is_file());
    let launcher = launcher.or(on_path).and_then(|it| it.canonicalize().ok());
    let shipped = launcher.as_ref().and_then(|it| Some(it.parent()?.parent()?.join(SHIPPED)));
    shipped.filter(|it| it.is_file()).or_else(|| launcher.filter(|it| is_helper(it))).ok_or_else(
        || {
            Error::config(format!("this install has no {SHIPPED} to copy to the other machine"))
                .remedy("install the harness again, or set `helper` in row `link` to such a file")
        },
    )
}

/// A launcher with the plugins linked in is its own helper.
fn is_helper(program: &Path) -> bool {
    let checked = Command::new(program).args(["--helper", "check"]).stdin(Stdio::null()).output();
    checked.is_ok_and(|checked| checked.stdout == b"ok\n")
}

/// As the loader itself lists them.
fn libraries(loader: &Path, program: &Path) -> Option<Vec<Part>> {
    let mut list = Command::new(loader);
    let listed = list.arg("--list").arg(program).env_remove("LD_PRELOAD").output().ok()?;
    let mut parts = vec![Part::open("loader", loader).ok().filter(|_| listed.status.success())?];
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._+-".contains(letter);
    for line in String::from_utf8_lossy(&listed.stdout).lines() {
        let found = line.trim().split_once(" => ").filter(|(name, _)| name.chars().all(is_plain));
        if let Some((name, rest)) = found {
            parts.push(Part::open(name, Path::new(rest.rsplit_once(" (")?.0)).ok()?);
        }
    }
    Some(parts)
}
