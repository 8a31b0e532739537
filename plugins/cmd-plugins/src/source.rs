//! Where a plugin comes from, and how to get its code from there.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use tempfile::TempDir;

use crate::artifact::{Code, PROCESS_FILE};
use crate::request::Request;
use crate::store::Store;
use crate::tree::{self, At};
use crate::{archive, cargo, git, scaffold};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    Folder {
        path: PathBuf,
        release: bool,
    },
    Git {
        url: String,
        rev: Option<String>,
        dir: Option<PathBuf>,
        release: bool,
    },
    /// An archive or a library. `sha256` is what the user insisted on.
    File {
        path: PathBuf,
        sha256: Option<String>,
    },
}

/// Code in a scratch folder of the store, which nothing uses yet.
pub struct Fetched {
    pub code: Code,
    pub revision: Option<String>,
    pub stage: TempDir,
}

impl Source {
    /// Reads `word`, and the flags that go with it. With `release`, a build is to be optimised.
    pub fn parse(request: &Request, word: &str, release: bool) -> Result<Self> {
        let (rev, dir) = (request.flag("rev").map(String::from), request.flag("dir"));

        let git = |url| Self::Git { url, rev: rev.clone(), dir: dir.map(Into::into), release };
        let (source, stray): (_, &[&str]) = match Path::new(word).canonicalize() {
            Ok(path) if path.is_file() => {
                let sha256 = request.flag("sha256").map(checksum).transpose()?;
                (Self::File { path, sha256 }, &["rev", "dir", "release", "quick"])
            }
            Ok(path) if rev.is_some() || git::is_bare(&path) => {
                (git(path.display().to_string()), &["sha256"])
            }
            Ok(path) => {
                let path = dir.map_or(Ok(path.clone()), |dir| within(&path, Path::new(dir)))?;
                (Self::Folder { path, release }, &["sha256"])
            }
            Err(_) if git::is_url(word) && word.ends_with(".tar.gz") => {
                return Err(Error::config("archives are not downloaded")
                    .remedy("download it, and add the file with `--sha256`"));
            }
            Err(_) if git::is_url(word) => (git(word.into()), &["sha256"]),
            Err(error) => {
                return Err(Error::config(format!("cannot open {word}: {error}"))
                    .remedy("give a plugin's folder, git URL, archive or library"));
            }
        };
        match stray.iter().find(|flag| request.has(flag)) {
            Some(flag) => Err(Error::config(format!("`--{flag}` does not apply to {source}"))
                .remedy("`--sha256` checks a file; the other flags are for source")),
            None => Ok(source),
        }
    }

    /// Spells out a short commit, which a tag or branch of that name could otherwise stand in for.
    pub fn keeping_to(mut self, recorded: Option<String>) -> Self {
        if let (Self::Git { rev: Some(rev), .. }, Some(commit)) = (&mut self, recorded)
            && git::abbreviates(rev, &commit)
        {
            *rev = commit;
        }
        self
    }

    pub fn fetch(&self, request: &Request) -> Result<Fetched> {
        let stage = Store::new(&request.cx).stage()?;
        let (download, staged) = (stage.path().join("download"), stage.path().join("code"));
        let (code, revision) = match self {
            Self::Folder { path, release } => {
                (from_folder(request, path, *release, &staged)?, None)
            }
            Self::Git { url, rev, dir, release } => {
                let commit = git::check_out(&request.cx, url, rev.as_deref(), &download)
                    .map_err(|error| error.context(format!("cannot fetch {self}")))?;
                let folder = within(&download, dir.as_deref().unwrap_or(Path::new(".")))?;
                scaffold::redate_sdk(&folder)?;
                let code = from_folder(request, &folder, *release, &staged);
                (code.map_err(|error| error.at(self))?, Some(commit))
            }
            Self::File { path, sha256 } => {
                if path.metadata().at(path)?.len() > tree::MAX_BYTES {
                    return Err(tree::too_large().at(self));
                }
                // What is checked is then what is installed, whatever happens to the original.
                fs::copy(path, &download).at(path)?;
                let found = tree::sha256(&download)?;
                if let Some(wanted) = sha256.as_ref().filter(|wanted| **wanted != found) {
                    return Err(Error::failed(format!("its SHA-256 is {found}, not {wanted}"))
                        .at(self)
                        .remedy("get it again; if you trust this one, add it with its own sum"));
                }
                (from_file(&download, &staged).map_err(|error| error.at(self))?, Some(found))
            }
        };
        Ok(Fetched { code, revision, stage })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { path, .. } | Self::File { path, .. } => path.display().fmt(out),
            Self::Git { url, dir: None, .. } => git::without_login(url).fmt(out),
            Self::Git { url, dir: Some(dir), .. } => {
                write!(out, "{} in {}", dir.display(), git::without_login(url))
            }
        }
    }
}

fn from_folder(request: &Request, folder: &Path, release: bool, staged: &Path) -> Result<Code> {
    if folder.join(PROCESS_FILE).exists() {
        // Read first from where the user can correct it.
        Code::process(folder)?;
        tree::copy(folder, staged)?;
        Code::process(staged)
    } else if folder.join("Cargo.toml").exists() {
        cargo::build(request, folder, release, staged)?;
        Ok(Code::Library(staged.into()))
    } else if folder.exists() {
        Err(Error::config(format!("this folder has neither a Cargo.toml nor a {PROCESS_FILE}"))
            .at(folder.display())
            .remedy("name the plugin's own folder, with `--dir` in a repository"))
    } else {
        Err(Error::failed(format!("{} is gone", folder.display()))
            .remedy("add the plugin from where it is now"))
    }
}

fn from_file(file: &Path, staged: &Path) -> Result<Code> {
    let mut start = Vec::new();
    File::open(file)?.take(4).read_to_end(&mut start)?;
    match start[..] {
        [0x1f, 0x8b, ..] => archive::unpack(file, staged),
        [0x7f, b'E', b'L', b'F'] | [0xcf, 0xfa, 0xed, 0xfe] => Ok(Code::Library(file.into())),
        _ => Err(Error::config("this file is neither a library nor a packed plugin")
            .remedy("for source code, name its folder")),
    }
}

fn within(root: &Path, dir: &Path) -> Result<PathBuf> {
    let root = root.canonicalize().at(root)?;
    let found = root.join(dir).canonicalize().ok();
    found.filter(|folder| folder.starts_with(&root) && folder.is_dir()).ok_or_else(|| {
        Error::config(format!("the source has no folder {}", dir.display()))
            .remedy("give `--dir` a path from its top")
    })
}

fn checksum(text: &str) -> Result<String> {
    let hex = text.trim().trim_start_matches("sha256:").to_ascii_lowercase();
    match hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(hex),
        false => Err(Error::config("`--sha256` takes 64 hexadecimal digits")
            .remedy("`plugins pack` and `sha256sum` print them")),
    }
}
