//! Compiles crates against what cargo has built already. Cargo itself would have to build those
//! again, since one lock file can't hold two forms of `harness-abi`.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::CommandExt;

/// Compiled crates, by the names that code gives them.
pub type Crates = BTreeMap<String, PathBuf>;

/// A scratch folder of sources and compiled crates.
pub struct Build(TempDir);

impl Build {
    pub fn new() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Compiles `source` as this package, against `crates`. `more` has further arguments.
    pub fn compile(&self, what: &Crate, crates: &Crates, more: &[String]) -> PathBuf {
        let name = what.package.replace('-', "_");
        let output = self.path(&match what.kind {
            "rlib" => format!("lib{name}.rlib"),
            "cdylib" => format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"),
            _ => name.clone(),
        });
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.arg(what.source).arg("-o").arg(&output).args(more);
        rustc.args(["--edition=2024", "--cap-lints=allow", "--crate-type", what.kind]);
        rustc.args(["--crate-name", &name, "-Cmetadata=apart"]);
        for folder in [&built(), self.0.path()] {
            rustc.arg(format!("-Ldependency={}", folder.display()));
        }
        rustc.args(crates.iter().map(|(name, file)| format!("--extern={name}={}", file.display())));
        rustc.env("CARGO_PKG_NAME", what.package).env("CARGO_PKG_VERSION", what.version);
        rustc.env("CARGO_CRATE_NAME", name).ran().expect(0);
        output
    }

    /// Compiles a form of `harness-abi`, and then a plugin that uses it.
    pub fn plugin(&self, abi: &Path, version: &str, plugin: &Path, more: &[String]) -> PathBuf {
        let mut crates = used_by(&launcher(), ["abi_stable", "async_ffi", "futures", "serde_json"]);
        let abi = Crate { package: "harness-abi", version, kind: "rlib", source: abi };
        crates.insert("harness_abi".into(), self.compile(&abi, &crates, more));
        let plugin = Crate { package: "plugin", version, kind: "cdylib", source: plugin };
        self.compile(&plugin, &crates, more)
    }
}

pub struct Crate<'a> {
    pub package: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    pub source: &'a Path,
}

fn built() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

/// Each build of the crate `name`, with the suffix by which cargo tells them apart.
fn builds(name: &str) -> impl Iterator<Item = (String, PathBuf)> {
    built().read_dir().unwrap().filter_map(move |entry| {
        let path = entry.unwrap().path();
        let suffix = path.file_stem()?.to_str()?.strip_prefix("lib")?.strip_prefix(name)?;
        let is_crate = ["rlib", &DLL_SUFFIX[1..]].contains(&path.extension()?.to_str()?);
        (is_crate && suffix.starts_with('-')).then(|| (suffix.into(), path.clone()))
    })
}

/// The launcher's library crate.
pub fn launcher() -> PathBuf {
    let files = builds("harness").map(|(_, file)| file);
    files.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap()
}

/// Those of `names` that the compiled crate `user` depends on. It has the suffix of each.
pub fn used_by<'a>(user: &Path, names: impl IntoIterator<Item = &'a str>) -> Crates {
    let bytes = fs::read(user).unwrap();
    let is_used =
        |(suffix, _): &(String, _)| memchr::memmem::find(&bytes, suffix.as_ref()).is_some();
    let found =
        names.into_iter().filter_map(|name| Some((name.into(), builds(name).find(is_used)?.1)));
    found.collect()
}

/// The files below `folder`, by their paths from it, in order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).iter().map(|below| name.join(below)));
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}

/// Copies a folder, and drops the ending `.frozen` from the names in it.
pub fn copy(from: &Path, to: &Path) {
    for file in files(from) {
        let place = to.join(file.to_str().unwrap().trim_end_matches(".frozen"));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::copy(from.join(file), place).unwrap();
    }
}
