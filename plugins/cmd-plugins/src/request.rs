//! What the user typed, and the harness to which they typed it.

use std::path::PathBuf;

use harness_sdk::command::{Invocation, print, printable};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;

pub struct Request {
    pub cx: Context,
    /// A name, or a file's absolute path.
    pub profile: String,
    /// The launcher.
    pub program: PathBuf,
    /// The files that the profile is composed from.
    pub files: Vec<PathBuf>,
    /// Cargo is to show only errors and warnings.
    pub quiet: bool,
    invocation: Invocation,
}

impl Request {
    pub async fn new(cx: &Context, invocation: Invocation) -> Result<Self> {
        let about = cx.service::<Host>().about(()).await?;
        let program = about.program.ok_or_else(|| {
            Error::config("this program cannot try a plugin out").remedy("use `harness` itself")
        })?;
        let (profile, files) = (about.profile, about.files);
        Ok(Self { cx: cx.clone(), profile, program, files, quiet: false, invocation })
    }

    /// The one positional argument, if it was given.
    pub fn argument(&self) -> Result<Option<&str>> {
        match self.invocation.arguments.as_slice() {
            [] => Ok(None),
            [only] if only.is_empty() => Err(Error::config("the argument is empty")),
            [only] => Ok(Some(only)),
            [_, extra, ..] => Err(Error::config(format!("`{extra}` is one argument too many"))
                .remedy("give one at a time, in quotes if it has spaces")),
        }
    }

    pub fn required(&self, usage: &str) -> Result<&str> {
        let missing = || Error::config("an argument is missing").remedy(format!("usage: {usage}"));
        self.argument()?.ok_or_else(missing)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.invocation.flags.get(name)?.as_str()
    }

    pub fn has(&self, name: &str) -> bool {
        self.invocation.flags.contains_key(name)
    }
}

/// Prints a line of the result. It may hold a stranger's text.
pub fn say(line: impl AsRef<str>) -> Result<()> {
    print(&format!("{}\n", printable(line.as_ref())))
}

/// `word` as the user would type it to a shell.
pub fn quoted(word: &str) -> String {
    match word.chars().all(|each| each.is_alphanumeric() || "_-./".contains(each)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
