//! A packed plugin: a gzipped tar of `plugin.json`, then the files that it lists, under `code/`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use harness_sdk::abi::VERSION as ABI;
use harness_sdk::prelude::*;
use harness_sdk::protocol::Manifest;

use crate::artifact::Code;
use crate::store::{check_format, library_file};
use crate::tree::{self, At, MAX_BYTES, MAX_FILES};

pub const TARGET: &str = env!("TARGET");
const FORMAT: u64 = 1;
const INDEX: &str = "plugin.json";
const MAX_INDEX_BYTES: u64 = 16 << 20;
/// For the header, long name and padding of one entry.
const OVERHEAD: u64 = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Index {
    format: u64,
    name: String,
    version: String,
    /// Absent for a process plugin.
    library: Option<Library>,
    /// The SHA-256 of each.
    files: BTreeMap<PathBuf, String>,
}

#[derive(Serialize, Deserialize)]
struct Library {
    file: PathBuf,
    target: String,
    abi: String,
}

/// The same code always gives the same bytes.
pub fn pack(code: &Code, manifest: &Manifest) -> Result<Vec<u8>> {
    let (library, files) = match code {
        Code::Library(path) => {
            let file = PathBuf::from(library_file(&manifest.name));
            let library = Library { file: file.clone(), target: TARGET.into(), abi: ABI.into() };
            (Some(library), BTreeMap::from([(file, path.clone())]))
        }
        Code::Process { folder, .. } => (None, shareable(folder)?),
    };
    let sums = files.iter().map(|(name, path)| Ok((name.clone(), tree::sha256(path)?)));
    let (name, version) = (manifest.name.clone(), manifest.version.clone());
    let index =
        Index { format: FORMAT, name, version, library, files: sums.collect::<Result<_>>()? };

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let mut append = |name: &Path, bytes: &[u8], is_program| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(mode(is_program));
        archive.append_data(&mut header, name, bytes)
    };
    append(Path::new(INDEX), &serde_json::to_vec_pretty(&index)?, false)?;
    for (name, path) in &files {
        append(&Path::new("code").join(name), &fs::read(path).at(path)?, tree::is_program(path))?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Hidden files stay behind, since that is where secrets are kept.
fn shareable(folder: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let root = folder.canonicalize().at(folder)?;
    let mut files = tree::files(folder)?;
    files.retain(|file| !file.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
    let files = files.into_iter().map(|file| match root.join(&file).canonicalize() {
        Ok(real) if real.starts_with(&root) && real.is_file() => Ok((file, real)),
        _ => Err(Error::failed(format!(
            "the link {} leads to no file of the plugin",
            file.display()
        ))
        .remedy("replace it with a copy")),
    });
    files.collect()
}

/// Makes the folder `to`. Nothing is written that the index does not list.
pub fn unpack(file: &Path, to: &Path) -> Result<Code> {
    // The reader keeps a long name in memory, so it is allowed only what the sizes so far explain.
    let allowed = std::cell::Cell::new(OVERHEAD);
    let mut archive = tar::Archive::new(Rationed(GzDecoder::new(File::open(file)?), &allowed));
    let mut entries = archive.entries().map_err(damaged)?;
    let first = entries.next().transpose().map_err(damaged)?;
    let is_index = |entry: &tar::Entry<'_, _>| *entry.path_bytes() == *INDEX.as_bytes();
    let first = first.filter(is_index).ok_or_else(|| {
        Error::failed("`harness plugins pack` did not make this archive")
            .remedy("if it holds source code, unpack it and add the folder")
    })?;
    allowed.set(first.size().min(MAX_INDEX_BYTES) + OVERHEAD);
    let mut index = read_index(first)?;
    let library = index.library.map(|library| check_fit(library, &index.files)).transpose()?;

    let mut total = 0u64;
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let refused = |why| damaged(format!("{path:?} {why}"));
        if !entry.header().entry_type().is_file() {
            return Err(refused("is not a plain file"));
        }
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(refused("leaves the plugin's folder"));
        }
        let listed = path.strip_prefix("code").ok().and_then(|name| index.files.remove_entry(name));
        let (name, sha256) = listed.ok_or_else(|| refused("is not listed, or comes twice"))?;
        total = total.saturating_add(entry.size());
        if total > MAX_BYTES {
            return Err(tree::too_large());
        }
        allowed.set(entry.size() + OVERHEAD);
        let out = to.join(name);
        out.parent().map(fs::create_dir_all).transpose().at(&out)?;
        let mode = mode(entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0));
        let mut copy =
            File::options().write(true).create_new(true).mode(mode).open(&out).at(&out)?;
        io::copy(&mut entry, &mut copy).map_err(damaged)?;
        if tree::sha256(&out)? != sha256 {
            return Err(refused("does not match its checksum"));
        }
    }
    // Gzip's own checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    match (index.files.keys().next(), library) {
        (Some(missing), _) => Err(damaged(format!("{missing:?} is missing"))),
        (None, Some(library)) => Ok(Code::Library(to.join(library))),
        (None, None) => Code::process(to),
    }
}

fn read_index(entry: impl Read) -> Result<Index> {
    let json: Value = serde_json::from_reader(io::BufReader::new(entry)).map_err(damaged)?;
    check_format(&json, FORMAT)?;
    let index = Index::deserialize(json).map_err(damaged)?;
    if index.files.len() > MAX_FILES { Err(tree::too_large()) } else { Ok(index) }
}

fn check_fit(library: Library, files: &BTreeMap<PathBuf, String>) -> Result<PathBuf> {
    let Library { file, target, abi } = library;
    let cause = if target != TARGET {
        format!("it was built for {target}, and this harness for {TARGET}")
    } else if abi.split('.').next() != ABI.split('.').next() {
        format!("it was built for ABI {abi}, and this harness has {ABI}")
    } else if files.contains_key(&file) {
        return Ok(file);
    } else {
        return Err(damaged("its library is not listed"));
    };
    Err(Error::failed(cause).remedy("add the plugin's source, or get an archive made for this one"))
}

fn mode(is_program: bool) -> u32 {
    if is_program { 0o755 } else { 0o644 }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the archive is damaged: {cause}")).remedy("get or pack it again")
}

/// Fails once it has given the bytes that it is allowed.
struct Rationed<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(count as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("it holds more than its entries explain"))?);
        Ok(count)
    }
}
