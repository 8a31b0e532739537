//! Which shell runs commands, in what environment and in which sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_sdk::text::fits;
use rustix::fs::{Access, access};

use crate::powershell;

const SECRETS: [&str; 16] = [
    "HARNESS_*_API_KEY",
    "HARNESS_*_FALLBACKS",
    "HARNESS_*_HEADERS*",
    "ANTHROPIC_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "DASHSCOPE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "HUNYUAN_API_KEY",
    "MISTRAL_API_KEY",
    "MOONSHOT_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "ZAI_API_KEY",
];

/// Tells programs that nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 18] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git then keeps the message that it proposed, so that a merge or a rebase can go on.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    // A look for a newer version would make a local job ask for the network.
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
];

/// Names the user's terminal, on which gpg would ask for a passphrase.
const TERMINAL: &str = "GPG_TTY";

/// A shorter secret could be part of any value by chance.
const DISTINCTIVE: usize = 8;

/// What confines commands.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// bubblewrap if it works, else Landlock.
    Auto,
    /// bubblewrap, or nothing.
    Bubblewrap,
    /// Landlock with seccomp, or nothing.
    Landlock,
    /// Nothing, so that commands need approval.
    None,
}

/// How commands are run.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Config {
    /// The shell: a name on `PATH`, such as `pwsh`, or a path. Default: `bash`, or `sh` if there is none.
    shell: Option<String>,
    /// The shell's arguments, which the command follows. Default: `-c`, or for PowerShell
    /// `-NoLogo -NoProfile -NonInteractive -Command`.
    args: Option<Vec<String>>,
    /// Variables to set for every command.
    env: BTreeMap<String, String>,
    /// Variables that commands don't inherit. `*` stands for any text.
    hide_env: Vec<String>,
    /// What confines commands.
    pub backend: Choice,
    /// Whether sandboxed commands may write the caches of package managers.
    pub caches: bool,
    /// Whether the Landlock back end tries for namespaces.
    pub namespaces: bool,
    /// The newest version of Landlock to use. Default: the kernel's.
    pub landlock_abi: Option<u8>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            shell: None,
            args: None,
            env: BTreeMap::new(),
            hide_env: SECRETS.map(String::from).into(),
            backend: Choice::Auto,
            caches: true,
            namespaces: true,
            landlock_abi: None,
        }
    }
}

pub type Variables = BTreeMap<OsString, OsString>;

/// What every command starts with.
#[derive(Clone)]
pub struct Environment(Variables);

impl Environment {
    /// The variables that hold none of `secrets`.
    pub fn without(&self, secrets: &[Secret]) -> Variables {
        let holds = |value: &str, secret: &str| match secret.len() {
            0 => false,
            1..DISTINCTIVE => value == secret,
            _ => value.contains(secret),
        };
        let mut variables = self.0.clone();
        variables.retain(|_, value| {
            !secrets.iter().any(|it| holds(&value.to_string_lossy(), it.expose()))
        });
        variables
    }

    /// The absolute paths that a variable lists.
    pub fn folders(&self, name: &str) -> impl Iterator<Item = PathBuf> + use<'_> {
        let value = self.0.get(std::ffi::OsStr::new(name));
        value.into_iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute())
    }
}

/// What goes before a command.
pub struct Interpreter {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub is_powershell: bool,
}

impl Config {
    pub fn interpreter(&self) -> Result<Interpreter> {
        if self.args.iter().flatten().any(|arg| arg.contains('\0')) {
            return Err(Error::config("`args` holds a NUL character").remedy("remove it"));
        }
        let program = match &self.shell {
            Some(shell) => find(shell),
            None => ["bash", "/bin/bash", "sh", "/bin/sh"].into_iter().find_map(find),
        };
        let program = program.ok_or_else(|| {
            let shell = self.shell.as_deref().unwrap_or("sh");
            Error::config(format!("the shell `{shell}` was not found, or can't be run"))
                .remedy("set `shell` to a program on PATH or to its path; arguments go in `args`")
        })?;
        let is_powershell = harness_seams::shell::is_powershell(&program.to_string_lossy());
        let usual: &[&str] = if is_powershell { &powershell::ARGS } else { &["-c"] };
        let args = self.args.clone().unwrap_or_else(|| usual.iter().map(|&it| it.into()).collect());
        Ok(Interpreter { program, args, is_powershell })
    }

    pub fn environment(&self, interpreter: &Interpreter) -> Result<Environment> {
        check_variables(&self.env, code::CONFIG)?;
        let mut all: BTreeMap<_, _> = std::env::vars_os().collect();
        all.retain(|name, _| {
            let name = name.to_string_lossy();
            name != TERMINAL && !self.hide_env.iter().any(|pattern| fits(pattern, &name))
        });
        all.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        if interpreter.is_powershell {
            all.extend(powershell::QUIET.map(|(name, value)| (name.into(), value.into())));
        }
        all.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        Ok(Environment(all))
    }
}

/// Fails with `code` if one of them can't be put in an environment.
pub fn check_variables(variables: &BTreeMap<String, String>, code: &str) -> Result<()> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Error::new(code, format!("the variable {name:?} in `env` can't be set"))
                .remedy("give it a name without `=`, and use no NUL character"));
        }
    }
    Ok(())
}

fn find(program: &str) -> Option<PathBuf> {
    let runnable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    if program.contains('/') {
        return std::path::absolute(Path::new(program)).ok().filter(runnable);
    }
    // A relative entry would let a checked-out project supply the shell.
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program)).find(runnable)
}
