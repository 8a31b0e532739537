//! One run of the helper, from its start to the loss of the link.

use std::time::Duration;

use futures::FutureExt;
use harness_pipe::Limits;
use harness_remote::{Location, Open};
use harness_sdk::abi::{self, FfiFuture};
use harness_sdk::codec::encode;
use harness_sdk::prelude::*;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::helper::Helper;
use crate::membrane::Membrane;
use crate::prefix::Prefix;
use crate::{Config, bootstrap};

/// Enough for a usual command's output and exit, which then cost no further round trip.
const CREDIT: u16 = 16;
/// How long the far side gets to end its processes, when this side hangs up.
const FAREWELL: Duration = Duration::from_secs(4);
/// How long a prefix that has lost its link gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Connection {
    starter: abi::Handler,
    membrane: Membrane,
    /// Hangs up when dropped.
    line: DropGuard,
}

/// Tells whether a connection has ended, and why.
#[derive(Clone)]
pub struct Fate {
    prefix: Arc<str>,
    /// How long the far side may take to notice a loss.
    silence: Duration,
    lost: CancellationToken,
    cause: watch::Receiver<Option<String>>,
}

impl Connection {
    pub async fn make(cx: &Context, config: &Config, exec: &[String]) -> Result<Self> {
        let helper = Helper::find(cx, config.helper.clone()).await?;
        let (mut prefix, mut input, mut output) = Prefix::spawn(cx, exec).await?;
        let name = Location::prefix(exec);
        if let Err(error) = bootstrap::run(config, &helper, &mut input, &mut output).await {
            drop((input, output));
            let said = prefix.end(LAST_WORDS).await;
            return Err(bootstrap::explain(error, exec, said));
        }
        prefix.relay_warnings(name.clone());

        // Nothing is served: the far side can call only what a request hands it.
        let nothing = abi::Handler::new(|_, _, _| {
            let refusal = Error::new(code::DENIED, "this side of the link serves nothing");
            FfiFuture::new(std::future::ready(Error::to_reply(Err(refusal))))
        });
        let silence = config.silence();
        let grace = Duration::from_millis(200);
        let limits = Limits {
            blob_cache: 0,
            credit: CREDIT,
            silence: Some(silence),
            grace,
            ..Limits::default()
        };
        let root = crate::membrane::Unscoped::context();
        let (starter, pipe) = harness_pipe::connect(output, input, root, nothing, limits);

        let (ended, cause) = watch::channel(None);
        let fate = Fate { prefix: name.into(), silence, lost: CancellationToken::new(), cause };
        let (lost, hung_up) = (fate.lost.clone(), CancellationToken::new());
        let line = hung_up.clone().drop_guard();
        tokio::spawn(async move {
            // A pipe that has closed ends within its grace, and tells why. One that has not is cut.
            let given_up = lost.cancelled().then(|()| tokio::time::sleep(grace + LAST_WORDS));
            let outcome = tokio::select! {
                biased;
                outcome = pipe => Some(outcome),
                () = hung_up.cancelled() => None,
                () = given_up => None,
            };
            lost.cancel();
            let said = prefix.end(if outcome.is_some() { LAST_WORDS } else { FAREWELL }).await;
            let fault = outcome.and_then(Result::err).map(|fault| fault.message.clone());
            ended.send_replace(fault.or(said.words).or(said.status).or(Some("it closed".into())));
        });
        Ok(Self { starter, line, membrane: Membrane::new(fate) })
    }

    pub fn is_lost(&self) -> bool {
        self.membrane.fate().lost.is_cancelled()
    }

    /// Starts a far plugin, and gives the handler of its service.
    pub async fn start(&self, cx: &Context, open: &Open) -> Result<abi::Handler> {
        let Open { plugin, service, config, .. } = open;
        let request = encode(&json!({ "plugin": plugin, "service": service, "config": config }))?;
        let starter = self.membrane.service(self.starter.clone());
        let answer = Error::from_reply(starter.call(cx.raw().clone(), "", request).await);
        let prefix = &self.membrane.fate().prefix;
        let mut answer = answer.map_err(|error| match error.is(code::UNKNOWN_OUTCOME) {
            true => Error::new(code::UNAVAILABLE, format!("the link through `{prefix}` was lost"))
                .remedy("nothing was done there; try again"),
            false => error.at(format_args!("the config of `{plugin}` behind `{prefix}`")),
        })?;
        answer.handlers.pop().ok_or_else(|| Error::failed("the helper's answer has no handler"))
    }

    pub async fn hang_up(self) {
        drop(self.line);
        self.membrane.fate().clone().cause().await;
    }
}

impl Fate {
    async fn cause(&mut self) -> String {
        let cause = self.cause.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        cause.unwrap_or_else(|| "its plugin was unloaded".into())
    }

    /// What to tell whoever had a call open when the link was lost.
    pub async fn unknown_outcome(mut self) -> Error {
        // The pipe has closed, or else the far side has claimed that it did.
        self.lost.cancel();
        let (cause, prefix) = (self.cause().await, &self.prefix);
        let message = format!("outcome unknown: the link through `{prefix}` was lost: {cause}");
        Error::new(code::UNKNOWN_OUTCOME, message).remedy(format!(
            "the next call reconnects, and nothing reruns. What was running there, background \
             processes too, may still run for up to {} s, and is then ended: check what took \
             effect before repeating it",
            self.silence.as_secs()
        ))
    }
}
