//! One process of a plugin, from its start to its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use harness_abi::{CallContext, Envelope, Handler};
use harness_pipe::Limits;
use harness_sdk::{Error, Result};
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::child::Child;
use super::greeting::Greeted;
use super::messages::{nothing, plugin};
use crate::root_context;

/// Silence is counted in steps, so that a machine which slept loses only one.
const STEPS: u32 = 4;
/// For what a dying process does on its own: closing its pipe, or ending once that is closed.
const SETTLE: Duration = Duration::from_secs(1);
const STOP_LIMIT: Duration = Duration::from_secs(3);

/// Dropping it kills the process.
pub struct Life {
    child: Child,
    plugin: Handler,
    pipe: JoinHandle<()>,
    /// Set when the pipe closes: the rule that the plugin broke, if it did.
    closed: Arc<SetOnce<Option<Error>>>,
    patience: Option<Duration>,
    /// How it ended, for the calls that it left unanswered.
    pub epitaph: SetOnce<String>,
}

impl Life {
    pub fn connect(greeted: Greeted, host: Handler, patience: Option<Duration>) -> Result<Self> {
        let (reader, writer) = greeted.channel.into_async()?;
        let limits = Limits { grace: SETTLE / 2, ..Limits::default() };
        let (plugin, running) = harness_pipe::connect(reader, writer, root_context(), host, limits);
        let closed = Arc::new(SetOnce::new());
        let report = closed.clone();
        let pipe = tokio::spawn(async move { drop(report.set(running.await.err())) });
        Ok(Self { child: greeted.child, plugin, pipe, closed, patience, epitaph: SetOnce::new() })
    }

    pub async fn start(&self, context: CallContext, setup: Envelope) -> Result<()> {
        let started = async {
            match Error::from_reply(self.plugin.call(context, plugin::START, setup).await) {
                Err(_) if self.is_cut_off().await => pending().await,
                started => started.map(drop),
            }
        };
        tokio::select! {
            started = started => started,
            verdict = self.ending() => {
                let fate = self.bury(verdict).await;
                Err(Error::failed(format!("its process {fate}{}", self.last_words())))
            }
        }
    }

    /// Tells an error that the plugin gave from one that its end caused.
    pub async fn is_cut_off(&self) -> bool {
        self.plugin.call(root_context(), plugin::PING, nothing()).await.is_err()
    }

    /// Waits for it to die or break the protocol, or to hang, for which there is a verdict.
    pub async fn ending(&self) -> Option<String> {
        tokio::select! {
            _ = self.closed.wait() => None,
            () = self.child.ended() => None,
            waited = self.silence() => Some(format!("hung for {waited:?}, and was killed")),
        }
    }

    /// Makes sure that it is gone, and says why it is.
    pub async fn bury(&self, verdict: Option<String>) -> String {
        if verdict.is_none() {
            let _ = timeout(SETTLE, async { tokio::join!(self.closed.wait(), self.child.ended()) })
                .await;
        }
        let broken = self.closed.get().and_then(Option::as_ref).filter(|it| it.place.is_some());
        let broken = broken.map(|error| format!("was ended, since {error}"));
        let fate = verdict.or(broken).or_else(|| self.child.fate());
        self.kill().await;
        fate.unwrap_or_else(|| "closed its output".into())
    }

    pub fn last_words(&self) -> String {
        self.child.last_words()
    }

    /// Lets it clean up, and then ends it.
    pub async fn stop(&self) -> Result<()> {
        if self.child.has_ended() {
            return Ok(());
        }
        let stopping = self.plugin.call(root_context(), plugin::STOP, nothing());
        let stopped = timeout(STOP_LIMIT, stopping).await;
        self.pipe.abort();
        if stopped.is_ok() {
            let _ = timeout(SETTLE, self.child.ended()).await;
        }
        self.kill().await;
        let _ = self.epitaph.set("was stopped".into());
        stopped.map(drop).map_err(|_| Error::failed("its process did not stop, and was killed"))
    }

    async fn kill(&self) {
        self.pipe.abort();
        self.child.kill();
        let _ = timeout(SETTLE, self.child.ended()).await;
    }

    /// Resolves once a ping has gone unanswered for too long.
    async fn silence(&self) -> Duration {
        let Some(patience) = self.patience else { return pending().await };
        loop {
            sleep(patience / STEPS).await;
            let overdue = async {
                for _ in 0..STEPS {
                    sleep(patience / STEPS).await;
                }
            };
            tokio::select! {
                biased;
                _ = self.is_cut_off() => {}
                () = overdue => return patience,
            }
        }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.pipe.abort();
    }
}
