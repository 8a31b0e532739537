//! The accounts that `/setup` has stored: a file for each provider, for its owner only. They are
//! in the data folder, since people publish their config folder, and are read at each use, so that
//! no process keeps an old key.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use harness_accounts::WANTS;
use harness_sdk::prelude::*;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    format: u32,
    pub base_url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key: Option<Secret>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub model: String,
}

impl Account {
    pub fn new(base_url: String, api_key: Option<Secret>, model: String) -> Self {
        Self { format: FORMAT, base_url, api_key, model }
    }

    pub fn is_at(&self, base_url: &str) -> bool {
        self.base_url.trim_end_matches('/') == base_url.trim_end_matches('/')
    }
}

impl Store {
    pub fn new(data: &Path) -> Self {
        Self(data.join("accounts"))
    }

    /// `provider` is a preset's name.
    pub fn path(&self, provider: &str) -> PathBuf {
        self.0.join(format!("{provider}.json"))
    }

    pub fn get(&self, provider: &str) -> Result<Option<Account>> {
        let path = self.path(provider);
        read(&path).map_err(|fault| {
            Error::config(format!("the account in {} {fault}", path.display()))
                .remedy("delete that file, or store the account again with `/setup`")
                .details(json!({ WANTS: "key", "provider": provider }))
        })
    }

    /// Those that can be read.
    pub fn all(&self) -> impl Iterator<Item = Account> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| read(&entry.path()).ok().flatten())
    }

    pub fn put(&self, provider: &str, account: &Account) -> Result<PathBuf> {
        let (path, json) = (self.path(provider), serde_json::to_string_pretty(account)?);
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
            let owner_only = Permissions::from_mode(0o600);
            let mut file = tempfile::Builder::new().permissions(owner_only).tempfile_in(&self.0)?;
            writeln!(file, "{json}")?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(|cause| {
            Error::failed(format!("cannot store the account: {cause}"))
                .at(path.display())
                .remedy("make that folder writable, or give the key in the environment")
        })?;
        Ok(path)
    }
}

/// The fault never quotes the file, which holds a key.
fn read(path: &Path) -> Result<Option<Account>, String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => return Err(format!("can't be read: {error}")),
        Ok(_) => {}
    }
    match serde_json::from_str::<Account>(text.trim_start_matches('\u{feff}')) {
        Ok(account) if account.format == FORMAT => Ok(Some(account)),
        Ok(_) => Err("was written by a later version".into()),
        Err(error) => Err(format!("is damaged at line {}", error.line())),
    }
}
