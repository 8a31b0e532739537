//! Packs the templates and the SDK's source, so that `plugins new` needs no checkout.

mod sdk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use flate2::Compression;
use flate2::write::GzEncoder;
use toml_edit::{DocumentMut, Item};
use walkdir::WalkDir;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Files = BTreeMap<PathBuf, Vec<u8>>;

const CHECKOUT: &str = "../..";

fn main() -> Result<()> {
    let mut files = read_tree(Path::new("templates"))?;
    files.extend(sdk::files()?);
    let out = fs::File::create(Path::new(&env::var("OUT_DIR")?).join("embedded.tar.gz"))?;
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, &*bytes)?;
    }
    archive.into_inner()?.finish()?;
    println!("cargo::rustc-env=STOCK_NAMES={}", Vec::from_iter(stock_names()?).join(" "));
    println!("cargo::rustc-env=TARGET={}", env::var("TARGET")?);
    Ok(())
}

/// The names of the stock plugins and the ids of the stock rows.
fn stock_names() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    // Not watched: a new plugin also changes the lock file, which is.
    for folder in fs::read_dir("..")? {
        let folder = folder?;
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap_or_default();
        names.extend(folder.file_name().into_string().ok().filter(|_| manifest.contains("cdylib")));
    }
    for folder in ["bundles", "profiles"] {
        for (path, bytes) in read_tree(&Path::new(CHECKOUT).join(folder))? {
            if path.extension().is_some_and(|extension| extension == "toml") {
                let document: DocumentMut = String::from_utf8(bytes)?.parse()?;
                let rows = document.get("plugins").and_then(Item::as_table_like);
                names.extend(rows.iter().flat_map(|rows| rows.iter()).map(|(id, _)| id.into()));
            }
        }
    }
    Ok(names)
}

fn read_toml(path: &Path) -> Result<DocumentMut> {
    println!("cargo::rerun-if-changed={}", path.display());
    Ok(fs::read_to_string(path)?.parse()?)
}

/// The files at or below `root`, by their paths from it, without what editors and linters leave.
fn read_tree(root: &Path) -> Result<Files> {
    println!("cargo::rerun-if-changed={}", root.display());
    let is_litter = |name: &str| {
        name == "__pycache__"
            || name.ends_with('~')
            || name.starts_with('.') && name != ".gitignore"
    };
    let mut files = Files::new();
    let entries = WalkDir::new(root).into_iter();
    for entry in entries.filter_entry(|entry| !is_litter(&entry.file_name().to_string_lossy())) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.insert(entry.path().strip_prefix(root)?.into(), fs::read(entry.path())?);
        }
    }
    Ok(files)
}
