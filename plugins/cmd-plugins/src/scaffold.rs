//! `plugins new` and `plugins vendor`: they write out what the build embedded.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::read::GzDecoder;
use harness_sdk::prelude::*;

use crate::artifact::PROCESS_FILE;
use crate::request::{Request, quoted, say};
use crate::tree::{self, At};
use crate::{cargo, name};

const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/embedded.tar.gz"));
const SDK: &str = "sdk";
/// Tells the vendored folder from one of the user's own.
const MARKER: &str = "VENDORED.md";
/// The SDK's files are dated this long after 1970. Cargo then keeps its build of them for each new
/// plugin, and their version, which has their hash, tells it when they do differ.
const SDK_DATE: Duration = Duration::from_secs(1_000_000_000);

type Files = Vec<(PathBuf, Vec<u8>)>;

pub fn new(request: &Request) -> Result<()> {
    let word = request.required("harness plugins new NAME")?;
    let folder = Path::new(word);
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or(word);
    name::check(name)?;
    let (language, main_file) = match request.flag("lang").map(str::to_lowercase).as_deref() {
        None | Some("rust") => ("rust", "src/lib.rs"),
        Some("python") => ("python", "plugin.py"),
        Some(other) => {
            return Err(Error::config(format!("there is no template for `{other}`"))
                .remedy("choose `--lang rust` or `--lang python`"));
        }
    };
    let is_empty = folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if folder.symlink_metadata().is_ok() && !is_empty {
        return Err(Error::config(format!("{word} already exists"))
            .remedy("choose another name, or move it away"));
    }

    let parent = folder.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let stage =
        fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).at(parent)?;
    let draft = stage.path().join(name);
    write(&draft, &filled(language, name)?)?;
    if language == "rust" {
        write_sdk(&draft.join(SDK))?;
        if draft.join(SDK).join(format!("harness-{name}")).exists() {
            return Err(Error::config(format!("`harness-{name}` is one of the SDK's crates"))
                .remedy(format!("name yours otherwise, such as `my-{name}`")));
        }
        cargo::settle_lock(&request.cx, &draft);
    }
    fs::rename(&draft, folder).at(folder)?;

    let path = quoted(&Path::new(".").join(folder).to_string_lossy());
    say(format!(
        "Made {word}, a plugin with the tool `greet`. Its code is in {}.\n\n\
         Install it, and have the model call it:\n  \
         harness plugins add {path}\n  harness \"Greet Ada\"\n\n\
         Or talk to an agent while each save is swapped in:\n  harness plugins dev {path}",
        folder.join(main_file).display()
    ))
}

pub fn vendor(request: &Request) -> Result<()> {
    let folder = Path::new(request.argument()?.unwrap_or("."));
    let stage = tempfile::tempdir_in(folder).at(folder)?;
    let (new, old) = (stage.path().join("new"), stage.path().join("old"));
    let own = if folder.join(PROCESS_FILE).exists() {
        let is_sdk = |path: &Path| {
            path.to_str().is_some_and(|name| name.starts_with("harness") && name.ends_with(".py"))
        };
        let mut files = embedded("python")?.into_iter();
        let found = files.find(|(path, _)| is_sdk(path) && folder.join(path).exists());
        let (path, bytes) = found.ok_or_else(|| no_sdk(folder))?;
        fs::write(&new, bytes).at(&new)?;
        folder.join(path)
    } else {
        let own = folder.join(SDK);
        if !folder.join("Cargo.toml").exists() || own.exists() && !own.join(MARKER).exists() {
            return Err(no_sdk(folder));
        }
        write_sdk(&new)?;
        own
    };
    if tree::sha256(&own).ok() == Some(tree::sha256(&new)?) {
        return say(format!("{} is up to date.", own.display()));
    }
    if own.exists() {
        fs::rename(&own, &old).at(&own)?;
    }
    fs::rename(&new, &own).inspect_err(|_| drop(fs::rename(&old, &own))).at(&own)?;
    if own.is_dir() {
        cargo::settle_lock(&request.cx, folder);
    }
    say(format!("{} is now the SDK of harness {}.", own.display(), env!("CARGO_PKG_VERSION")))
}

/// Gives a clone's copy of the SDK back its date, if it is ours, which spares building it again.
pub fn redate_sdk(folder: &Path) -> Result<()> {
    let sdk = folder.join(SDK);
    let is_same =
        |(path, bytes): &(PathBuf, Vec<u8>)| fs::read(sdk.join(path)).is_ok_and(|it| it == *bytes);
    let files = embedded(SDK)?;
    if files.iter().all(is_same) {
        files.iter().try_for_each(|(path, _)| redate(&sdk.join(path)))?;
    }
    Ok(())
}

fn redate(file: &Path) -> Result<()> {
    File::open(file).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH + SDK_DATE)).at(file)
}

fn no_sdk(folder: &Path) -> Error {
    Error::config("this folder has no copy of the SDK")
        .at(folder.display())
        .remedy("name a folder that `harness plugins new` made")
}

/// The template for a language, with `name` in its place.
fn filled(language: &str, name: &str) -> Result<Files> {
    let files = embedded(language)?.into_iter().map(|(mut path, bytes)| {
        let mut text = String::from_utf8(bytes)?.replace("{{name}}", name);
        // Under its real name, cargo would find the template when it searches our repository.
        if path.ends_with("Cargo.toml.in") {
            path.set_extension("");
        } else if path.ends_with("Cargo.lock") {
            text += &format!(
                "\n[[package]]\nname = \"harness-{name}\"\nversion = \"0.1.0\"\ndependencies = \
                 [\"harness-sdk\", \"harness-seams\", \"harness-testkit\", \"serde\", \"tokio\"]\n"
            );
        }
        Ok((path, text.into()))
    });
    files.collect()
}

fn embedded(folder: &str) -> Result<Files> {
    let mut files = Files::new();
    for entry in tar::Archive::new(GzDecoder::new(EMBEDDED)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        if let Ok(path) = entry.path()?.strip_prefix(folder).map(PathBuf::from) {
            entry.read_to_end(&mut bytes)?;
            files.push((path, bytes));
        }
    }
    match files.is_empty() {
        true => Err(Error::failed(format!("this harness was built without the `{folder}` files"))),
        false => Ok(files),
    }
}

fn write_sdk(folder: &Path) -> Result<()> {
    let files = embedded(SDK)?;
    write(folder, &files)?;
    files.iter().try_for_each(|(path, _)| redate(&folder.join(path)))
}

fn write(folder: &Path, files: &Files) -> Result<()> {
    for (path, bytes) in files {
        let path = folder.join(path);
        path.parent().map(fs::create_dir_all).transpose().at(&path)?;
        fs::write(&path, bytes).at(&path)?;
    }
    Ok(())
}
