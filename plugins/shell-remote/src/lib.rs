//! Runs commands on another machine, where `shell-local` does the work and keeps the sandbox.

use std::collections::BTreeMap;

use harness_remote::{Far, Link, Location, Place};
use harness_sdk::abi::Envelope;
use harness_sdk::codec::{decode, encode};
use harness_sdk::prelude::*;
use harness_seams::scope::SANDBOX;
use harness_seams::shell::Shell;
use parking_lot::Mutex;

plugin! {
    name: "shell-remote",
    config: Config,
    provides: [Shell],
    needs: [Link],
    lazy: true,
    start: start,
}

/// Where commands run. Any other key is one of `shell-local`'s, and applies there.
#[derive(Deserialize, JsonSchema)]
struct Config {
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

struct Remote {
    far: Far,
    known: Mutex<Option<Known>>,
}

/// The far side's answer to `info`.
struct Known {
    /// It holds for one life only: after a reconnect, the machine may be one that enforces less.
    life: u64,
    /// It was for a caller who may run nothing, and so may say nothing of the sandbox.
    is_outline: bool,
    info: Value,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let far = Far::new::<Shell>(&cx, &config.place, "shell-local", json!(config.rest)).await?;
    let remote = Arc::new(Remote { far, known: Mutex::default() });
    cx.forward::<Shell, _>(move |cx, method, request| {
        let remote = remote.clone();
        async move {
            match method.as_str() {
                "info" => remote.info(&cx, request).await,
                "open_port" => remote.open_port(&cx, request).await,
                _ => remote.far.open(&cx).await?.1.call(&cx, &method, request).await,
            }
        }
    })
}

impl Remote {
    async fn info(&self, cx: &Context, request: Envelope) -> Result<Envelope> {
        let (location, opened) = self.far.open(cx).await?;
        let life = opened.life;
        let is_outline = cx.scope().grants.get(SANDBOX).is_some_and(Vec::is_empty);
        let fits = |known: &&Known| known.life == life && (is_outline || !known.is_outline);
        if let Some(known) = self.known.lock().as_ref().filter(fits) {
            return encode(&known.info);
        }
        let mut info: serde_json::Map<_, _> = decode(opened.ask(cx, "info", request).await?)?;
        info.insert("world".into(), json!(location.world));
        encode(&self.known.lock().insert(Known { life, is_outline, info: info.into() }).info)
    }

    async fn open_port(&self, cx: &Context, request: Envelope) -> Result<Envelope> {
        let (location, opened) = self.far.open(cx).await?;
        let address: String = decode(opened.ask(cx, "open_port", request).await?)?;
        let prefix = Location::prefix(&location.exec);
        encode(&format!("{address} of the machine behind `{prefix}`"))
    }
}
