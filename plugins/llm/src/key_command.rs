//! Gets a key from a command. It runs on this machine, wherever the `shell` seam leads.

use std::ffi::OsString;
use std::io::{ErrorKind, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use harness_sdk::Secret;
use harness_sdk::futures::lock::Mutex;
use harness_sdk::prelude::*;
use harness_seams::llm::error::AUTH;
use harness_seams::secrets::known;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::{CommandLine, Settings};
use crate::endpoint::check_key;

const MAX_BYTES: usize = 16 * 1024;
/// How many of its latest keys stay hidden. Older ones have long been refused.
const MAX_GIVEN: usize = 16;
/// Polling needs no thread, and does not wait for a daemon that has inherited the pipe.
const POLL: Duration = Duration::from_millis(5);

pub(crate) struct KeyCommand {
    /// The setting's name, as messages show it.
    pub source: String,
    table: String,
    words: Vec<String>,
    seconds: u32,
    /// Held while the command runs, so that requests made together run it once.
    key: Mutex<Option<Secret>>,
    given: parking_lot::Mutex<Vec<String>>,
    /// Why [`Self::fetch_early`] got none, for the request that follows it.
    early_failure: parking_lot::Mutex<Option<Error>>,
}

impl KeyCommand {
    /// The one that `settings` gives, unless it gives the key itself.
    pub fn of(settings: &Settings, table: &str) -> Option<Arc<Self>> {
        let words = match settings.api_key_command.clone()? {
            _ if settings.api_key().is_some() => return None,
            CommandLine::Shell(line) if line.trim().is_empty() => return None,
            CommandLine::Shell(line) => vec!["sh".into(), "-c".into(), line],
            CommandLine::Words(words) if words.is_empty() => return None,
            CommandLine::Words(words) => words,
        };
        Some(Arc::new(Self {
            source: format!("`{table}.api_key_command`"),
            table: table.into(),
            words,
            seconds: settings.api_key_timeout_s.map_or(30, u32::from),
            key: Mutex::new(None),
            given: Default::default(),
            early_failure: Default::default(),
        }))
    }

    /// The keys that it has given.
    pub fn given(&self) -> Vec<String> {
        self.given.lock().clone()
    }

    /// Gets the key before a request needs it.
    pub async fn fetch_early(&self, cx: &Context) {
        self.early_failure.lock().take();
        let failure = self.key(cx, None).await.err().filter(|error| error.is(AUTH));
        *self.early_failure.lock() = failure;
    }

    /// The key from the last run, unless that is the `refused` one.
    pub async fn key(&self, cx: &Context, refused: Option<&Secret>) -> Result<Secret> {
        let mut kept = cx.unless_cancelled(self.key.lock()).await?;
        kept.take_if(|key| Some(&*key) == refused);
        if let Some(key) = &*kept {
            return Ok(key.clone());
        }
        if let Some(failure) = self.early_failure.lock().take() {
            return Err(failure);
        }
        let running = cx.timeout(Duration::from_secs(self.seconds.into()), self.run(cx));
        let key = cx.unless_cancelled(running).await?.map_err(|_| {
            let remedy =
                format!("see that it asks nothing, or raise `{}.api_key_timeout_s`", self.table);
            self.failure(format!("gave no key in {} s", self.seconds)).remedy(remedy)
        })??;
        let mut given = self.given.lock();
        if given.len() == MAX_GIVEN {
            given.remove(0);
        }
        given.push(key.expose().into());
        Ok(kept.insert(key).clone())
    }

    /// The variables that hold a key, unless the command names them.
    async fn withheld(&self, cx: &Context) -> Result<Vec<OsString>> {
        let keys = known(cx).await?;
        let withheld = std::env::vars_os().filter(|(name, value)| {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            keys.iter().any(|key| value.contains(key.expose()))
                && !self.words.iter().any(|word| word.contains(&*name))
        });
        Ok(withheld.map(|(name, _)| name).collect())
    }

    async fn run(&self, cx: &Context) -> Result<Secret> {
        let unreadable = |cause: std::io::Error| self.failure(format!("can't be read: {cause}"));
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).process_group(0);
        for name in self.withheld(cx).await? {
            command.env_remove(name);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut running = Running(command.spawn().map_err(|cause| {
            self.failure(format!("could not start: {cause}"))
                .remedy("check the program's name, and that it is on the PATH")
        })?);
        let mut pipe =
            running.0.stdout.take().ok_or_else(|| self.failure("has no output".into()))?;
        rustix::io::ioctl_fionbio(&pipe, true).map_err(|cause| unreadable(cause.into()))?;

        let mut printed = Vec::new();
        let status = loop {
            let ended = running.0.try_wait().map_err(unreadable)?;
            let room = MAX_BYTES + 1 - printed.len();
            match pipe.by_ref().take(room as u64).read_to_end(&mut printed) {
                Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                    return Err(unreadable(cause));
                }
                _ if printed.len() > MAX_BYTES => {
                    return Err(self.failure(format!("printed more than {MAX_BYTES} bytes")));
                }
                _ => {}
            }
            match ended {
                Some(status) => break status,
                None => cx.sleep(POLL).await,
            }
        };
        let key = String::from_utf8_lossy(&printed).trim().to_owned();
        if !status.success() {
            return Err(self.failure(format!("failed ({status})")));
        }
        if key.is_empty() {
            return Err(self.failure("printed nothing".into()));
        }
        check_key(&key, &self.source)
            .map_err(|_| self.failure("printed more than one line of plain ASCII".into()))?;
        Ok(key.into())
    }

    /// Neither the command nor its output is shown, since either may hold a secret.
    fn failure(&self, what: String) -> Error {
        Error::new(AUTH, format!("{} {what}", self.source))
            .remedy("run it yourself to see why; it must print the key alone, and exit with 0")
    }
}

/// Ends the command, and what it started, if nobody waits for it any more.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None))
            && kill_process_group(Pid::from_child(&self.0), Signal::KILL).is_ok()
        {
            let _ = self.0.wait();
        }
    }
}
