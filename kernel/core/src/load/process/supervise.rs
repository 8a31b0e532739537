//! Starts a plugin's process, starts it again whenever it ends, and stops it on unload.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use harness_abi::{CallContext, Envelope, FfiFuture, Handler, Host};
use harness_sdk::codec::encode;
use harness_sdk::protocol::{Entry, Manifest, Setup, kind};
use harness_sdk::{Error, Result};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::Program;
use super::greeting::Greeted;
use super::life::Life;
use super::messages::{nothing, read};
use super::mirror::{Mirror, Phase};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// Calls wait for a restart that is due this soon, and otherwise fail at once.
const SHORT_DELAY: Duration = Duration::from_secs(2);
/// A process that lived this long was well, and the delays begin anew.
const HEALTHY: Duration = Duration::from_secs(60);
const START_LIMIT: Duration = Duration::from_secs(60);

/// What to run, and what the kernel was told about it.
pub struct Plan {
    pub program: Arc<Program>,
    pub manifest: Arc<Manifest>,
    /// Of the code that was checked, and perhaps trusted.
    pub fingerprint: Arc<str>,
}

struct Supervisor {
    plan: Plan,
    mirror: Arc<Mirror>,
    context: CallContext,
    setup: String,
    /// Also one whose start failed or is under way, which may have something to clean up.
    latest: Mutex<Option<Arc<Life>>>,
}

pub async fn start(
    plan: Plan,
    spare: Option<Greeted>,
    host: Host,
    context: CallContext,
    setup: Envelope,
) -> Result<Envelope> {
    let mirror = Mirror::new(read::<Setup>("start", &setup)?.row, host.clone());
    let setup = setup.head.into();
    let this = Arc::new(Supervisor { plan, mirror, context, setup, latest: Mutex::default() });
    // Registered first, so that it is undone last.
    let (mut undo, stopping) = (encode(&Entry::new(""))?, this.clone());
    undo.handlers.push(Handler::new(move |_, _, _| {
        FfiFuture::new(stopping.clone().stop().map(Error::to_reply))
    }));
    host.register(0, kind::UNDO, undo).map_err(Error::from_failure)?;
    let life = this.revive(spare.filter(|spare| !spare.child.has_ended())).await?;
    host.spawn(FfiFuture::new(this.watch(life)));
    Ok(nothing())
}

impl Supervisor {
    async fn revive(&self, spare: Option<Greeted>) -> Result<Arc<Life>> {
        let Plan { program, manifest, fingerprint } = &self.plan;
        let greeted = match (spare, program.clone()) {
            (Some(spare), _) => spare,
            (None, program) if program.fingerprint() != **fingerprint => {
                return Err(Error::failed("its code has changed since it was loaded")
                    .remedy("the next reload or start takes the new code"));
            }
            (None, program) => {
                tokio::task::spawn_blocking(move || Greeted::new(&program)).await??
            }
        };
        if (&greeted.manifest.provides, &greeted.manifest.needs)
            != (&manifest.provides, &manifest.needs)
        {
            return Err(Error::failed("the services that it provides or needs have changed")
                .remedy("start the harness again"));
        }
        let life = Arc::new(Life::connect(greeted, self.mirror.begin(), program.patience)?);
        *self.latest.lock() = Some(life.clone());
        life.start(self.context.clone(), Envelope::new(&*self.setup)).await?;
        self.mirror.settle()?;
        self.mirror.phase.send_replace(Phase::Up(life.clone()));
        Ok(life)
    }

    async fn watch(self: Arc<Self>, mut life: Arc<Life>) {
        let mut delay = FIRST_DELAY;
        loop {
            let born = Instant::now();
            let verdict = life.ending().await;
            self.mirror.phase.send_replace(Phase::Starting);
            let fate = life.bury(verdict).await;
            if born.elapsed() >= HEALTHY {
                delay = FIRST_DELAY;
            }
            self.announce(&format!("its process {fate}"), &life.last_words(), delay);
            let _ = life.epitaph.set(fate.lines().next().unwrap_or_default().into());
            life = loop {
                sleep(delay).await;
                delay = MAX_DELAY.min(delay * 2);
                self.mirror.phase.send_replace(Phase::Starting);
                let cause = match timeout(START_LIMIT, self.revive(None)).await {
                    Ok(Ok(life)) => break life,
                    Ok(Err(error)) => error.to_string(),
                    Err(_) => format!("it took over {START_LIMIT:?}"),
                };
                let _ = self.end_latest().await;
                self.announce(&format!("it failed to start again: {cause}"), "", delay);
            };
        }
    }

    fn announce(&self, cause: &str, last_words: &str, delay: Duration) {
        let row = &self.mirror.row;
        tracing::warn!("`{row}` restarts in {delay:?}: {cause}{last_words}");
        let cause = cause.lines().next().unwrap_or_default();
        let down = self.mirror.unavailable(cause).remedy(format!("it restarts within {delay:?}"));
        let phase = if delay <= SHORT_DELAY { Phase::Starting } else { Phase::Down(down) };
        self.mirror.phase.send_replace(phase);
    }

    async fn stop(self: Arc<Self>) -> Result<Envelope> {
        self.mirror.phase.send_replace(Phase::Down(self.mirror.unavailable("it was unloaded")));
        self.end_latest().await.map(|()| nothing())
    }

    async fn end_latest(&self) -> Result<()> {
        let Some(life) = self.latest.lock().take() else { return Ok(()) };
        life.stop().await
    }
}
