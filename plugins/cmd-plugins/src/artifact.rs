//! A plugin in the form in which it runs.

use std::path::{Component, Path, PathBuf};

use harness_sdk::prelude::*;

use crate::{name, profile};

/// How a folder says that it is a process plugin.
pub const PROCESS_FILE: &str = "harness-plugin.toml";

pub enum Code {
    Library(PathBuf),
    Process { folder: PathBuf, name: String, command: Vec<String> },
}

impl Code {
    pub fn process(folder: &Path) -> Result<Self> {
        let file = folder.join(PROCESS_FILE);
        let document = harness_toml_file::parse(&harness_toml_file::read(&file)?.0, &file)?;
        let wrong = |cause: &str, example: &str| {
            Error::config(cause).at(file.display()).remedy(format!("write it as `{example}`"))
        };
        let name = document.get("name").and_then(|name| name.as_str());
        let name = name.ok_or_else(|| wrong("`name` must be text", r#"name = "weather""#))?;
        name::check(name).map_err(|error| error.at(file.display()))?;
        let command = document.get("command").and_then(profile::words);
        let command = command.filter(|words| !words.is_empty()).ok_or_else(|| {
            wrong("`command` must be a list of words", r#"command = ["python3", "plugin.py"]"#)
        })?;
        Ok(Self::Process { folder: folder.into(), name: name.into(), command })
    }

    pub fn path(&self) -> &Path {
        let (Self::Library(path) | Self::Process { folder: path, .. }) = self;
        path
    }

    /// The command of a process plugin whose files are in `home`. It will start in another folder,
    /// so each word that names one of those files is made absolute.
    pub fn command_in(&self, home: &Path) -> Option<Vec<String>> {
        let Self::Process { folder, command, .. } = self else { return None };
        let words = command.iter().enumerate().map(|(at, word)| {
            let path = Path::new(word);
            let is_dotted = path.components().next() == Some(Component::CurDir);
            // As for a shell, a program without a slash is on the PATH.
            let may_be_ours = path.is_relative() && (at > 0 || word.contains('/'));
            match is_dotted || may_be_ours && folder.join(path).is_file() {
                true => PathBuf::from_iter(home.join(path).components()).display().to_string(),
                false => word.clone(),
            }
        });
        Some(words.collect())
    }
}
