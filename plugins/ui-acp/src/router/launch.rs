//! Our own command line, for another folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_sdk::host::Host;
use harness_sdk::prelude::*;

const HOME: &str = "HARNESS_HOME";

pub struct Launch {
    program: PathBuf,
    words: Vec<OsString>,
    /// What [`HOME`] came to, if it is set.
    home: Option<PathBuf>,
}

impl Launch {
    pub async fn new(cx: &Context) -> Result<Self> {
        let program = cx.service::<Host>().about(()).await?.program;
        let program =
            program.ok_or_else(|| Error::config("only the launcher can serve editors"))?;
        let words = Vec::from_iter(std::env::args_os().skip(1));
        check(&Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned())))?;
        let is_set = std::env::var_os(HOME).is_some_and(|home| !home.is_empty());
        Ok(Self { program, words, home: is_set.then(|| cx.folders().config.clone()) })
    }

    /// It starts where we are, so that relative paths on the command line keep their meaning.
    pub fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.words).args(["serve", "--workspace"]).arg(folder);
        command.envs(self.home.iter().map(|home| (HOME, home)));
        command
    }
}

/// After `-C`, the folder that we were started in is not known. A relative path would then name
/// another file, which might be a repository's.
fn check(words: &[String]) -> Result<()> {
    if values(words, &["-C", "--workspace"]).is_empty() {
        return Ok(());
    }
    let mut paths = values(words, &["-c", "--config", "--add-dir", "--output-schema"]);
    let profiles = values(words, &["--profile"]).into_iter();
    paths.extend(profiles.filter(|name| name.contains(['/', '.'])));
    match paths.into_iter().find(|path| Path::new(path).is_relative()) {
        Some(path) => {
            Err(Error::config(format!("with `-C`, `acp` can't take the relative {path}"))
                .remedy("give its absolute path, or leave `-C` out: the editor names the folder"))
        }
        None => Ok(()),
    }
}

/// What these flags are given, in any spelling.
fn values<'a>(words: &'a [String], flags: &[&str]) -> Vec<&'a str> {
    let value = |at: usize, flag: &str| match words[at].strip_prefix(flag)? {
        "" => words.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('=').or((!flag.starts_with("--")).then_some(rest)),
    };
    (0..words.len()).filter_map(|at| flags.iter().find_map(|flag| value(at, flag))).collect()
}
