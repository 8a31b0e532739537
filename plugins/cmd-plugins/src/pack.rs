//! `plugins pack`.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;

use crate::artifact::Code;
use crate::request::{Request, quoted, say};
use crate::source::Source;
use crate::store::Store;
use crate::text::Draft;
use crate::{archive, tree, trial};

pub fn run(request: &Request) -> Result<()> {
    let word = request.argument()?.unwrap_or(".");
    let store = Store::new(&request.cx);
    // A folder wins over an added plugin of its name: it is the newer.
    let (code, stage) = if Path::new(word).exists() || word.contains(['/', ':']) {
        let fetched = Source::parse(request, word)?.fetch(request)?;
        (fetched.code, fetched.stage)
    } else {
        (installed(request, &store, word)?, store.stage()?)
    };
    let manifest = trial::manifest(request, &code, stage.path())?;
    let target = if matches!(code, Code::Library(_)) { archive::TARGET } else { "any" };
    let mut version = manifest.version.clone();
    version.retain(|each| each.is_ascii_alphanumeric() || ".-+".contains(each));
    let parts = [&manifest.name, &version, target].into_iter().filter(|part| !part.is_empty());
    let usual = format!("{}.tar.gz", Vec::from_iter(parts).join("-"));
    let file = match request.flag("output").map(PathBuf::from) {
        Some(folder) if folder.is_dir() => folder.join(usual),
        chosen => chosen.unwrap_or_else(|| usual.into()),
    };
    Draft::new(&file, &archive::pack(&code, &manifest)?)?.commit()?;
    let name = quoted(&file.file_name().unwrap_or_default().to_string_lossy());
    say(format!("Packed {}\nTo install it:", file.display()))?;
    say(format!("  harness plugins add {name} --sha256 {}", tree::sha256(&file)?))
}

fn installed(request: &Request, store: &Store, name: &str) -> Result<Code> {
    let record = store.get(name)?;
    if request.has("release") {
        return Err(Error::config(format!("`{name}` is packed as it is installed"))
            .remedy("to build it with `--release`, name its folder"));
    }
    let path = store.code(&record);
    if record.command.is_some() { Code::process(&path) } else { Ok(Code::Library(path)) }
}
