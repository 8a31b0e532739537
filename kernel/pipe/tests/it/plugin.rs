//! A whole plugin, built with the SDK, that knows nothing of the pipe between it and the kernel.

use std::time::Duration;

use futures::future::try_join_all;
use harness_abi::{self as abi, CallContext, Envelope, Failure, FfiFuture, Host, HostApi, Reply};
use harness_kernel::{Kernel, Row};
use harness_sdk::Definition;
use harness_sdk::hook::Waterfall;
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::support::{Pair, handler, root, soon};

service! {
    /// Served on the far side.
    pub struct Speller = "speller" version 1;
    pub trait SpellerProvider {
        /// Each letter, and then "cancelled" once the caller gives up.
        fn spell(Blob) -> Stream<String>;
        /// Greets the scope's user, with the title that the near side gives.
        fn greet(()) -> String;
    }
}

service! {
    /// Served on the near side.
    pub struct Titles = "titles" version 1;
    pub trait TitlesProvider {
        /// The title of the scope's user.
        fn title(()) -> String;
    }
}

struct Shout;

impl Waterfall for Shout {
    const NAME: &'static str = "shout";
    type Input = String;
    type Output = String;
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    greeting: String,
}

#[async_trait]
impl SpellerProvider for Config {
    async fn spell(&self, cx: Context, word: Blob) -> Result<Stream<String>> {
        let letters: Vec<_> = word.iter().map(|&letter| char::from(letter).to_string()).collect();
        let last = futures::stream::once(cx.cancelled()).map(|()| "cancelled".into());
        Ok(cx.stream(futures::stream::iter(letters).chain(last).map(Ok)))
    }

    async fn greet(&self, cx: Context, (): ()) -> Result<String> {
        Ok(format!("{}, {}", self.greeting, cx.service::<Titles>().title(()).await?))
    }
}

struct Doctors;

#[async_trait]
impl TitlesProvider for Doctors {
    async fn title(&self, cx: Context, (): ()) -> Result<String> {
        let user = cx.scope().identity.remove("user");
        user.map(|user| format!("Dr {user}")).ok_or_else(nobody)
    }
}

fn nobody() -> Error {
    Error::new(code::DENIED, "nobody is calling").at("the scope").remedy("sign in")
}

/// The far side's host: `call` and `register` are calls of one handler on the near side.
#[derive(Clone)]
struct Forwarder {
    near: abi::Handler,
    /// `register` can't wait for its answer, so the start does.
    unconfirmed: Arc<Mutex<Vec<FfiFuture<Reply>>>>,
}

impl HostApi for Forwarder {
    fn call(&self, cx: CallContext, to: &str, method: &str, input: Envelope) -> FfiFuture<Reply> {
        self.near.call(cx, &format!("call {to} {method}"), input)
    }

    fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure> {
        self.unconfirmed.lock().push(self.near.call(
            root(),
            &format!("register {kind} {id}"),
            what,
        ));
        Ok(())
    }

    fn unregister(&self, _: u64) {
        unreachable!("these plugins take nothing back");
    }

    fn spawn(&self, task: FfiFuture<()>) {
        tokio::spawn(task);
    }

    fn spawn_blocking(&self, job: FfiFuture<()>) {
        tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(job));
    }

    fn sleep(&self, duration: Duration) -> FfiFuture<()> {
        FfiFuture::new(tokio::time::sleep(duration))
    }
}

/// Starts `plugin` when called with its setup and a handler for its host.
fn starter(plugin: abi::Plugin) -> abi::Handler {
    handler(move |context, _, mut setup| {
        let host = Forwarder { near: setup.handlers.remove(0), unconfirmed: Arc::default() };
        let started = plugin.apply(Host::new(host.clone()), context, setup);
        async move {
            let started = Error::from_reply(started.await)?;
            let unconfirmed = std::mem::take(&mut *host.unconfirmed.lock());
            try_join_all(unconfirmed.into_iter().map(async |one| Error::from_reply(one.await)))
                .await?;
            Ok(started)
        }
    })
}

/// Stands in the kernel for the plugin that `far` starts.
fn stand_in(manifest: &str, far: abi::Handler) -> abi::Plugin {
    abi::Plugin::new(manifest.into(), move |host, context, mut setup| {
        setup.handlers.push(abi::Handler::new(move |context, line, request| {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["call", target, method] => host.call(context, target, method, request),
                ["register", kind, id] => {
                    let registered = host.register(id.parse().unwrap(), kind, request);
                    FfiFuture::new(async { registered.map(|()| Envelope::new("null")).into() })
                }
                _ => unreachable!("{line}"),
            }
        }));
        far.call(context, "", setup)
    })
}

/// A kernel with one plugin of its own, and one across a pipe.
struct World {
    kernel: Kernel,
    pair: Pair,
    /// What the far plugin's task and its undo say.
    news: mpsc::UnboundedReceiver<&'static str>,
}

impl World {
    async fn start() -> Self {
        Self::with(Definition::new("far").provides::<Speller>().needs::<Titles>()).await.unwrap()
    }

    async fn with(far: Definition<Config>) -> Result<Self> {
        let (tell, news) = mpsc::unbounded_channel();
        let far = far.start(move |cx, config| start_far(cx, config, tell.clone())).build();
        let near = <Definition>::new("near").provides::<Titles>();
        let near = near.start(async |cx, _| cx.provide::<Titles>(Arc::new(Doctors))).build();

        let pair = Pair::serving(starter(far.clone()));
        let far = Row::new("far", stand_in(far.manifest(), pair.far.clone()))?;
        let rows = vec![far.config(json!({"greeting": "Hi"})), Row::new("near", near)?];
        let kernel = Kernel::new(Folders::new("", "", "")).await?;
        soon(kernel.boot(rows)).await?;
        Ok(Self { kernel, pair, news })
    }
}

async fn start_far(
    cx: Context,
    config: Arc<Config>,
    tell: mpsc::UnboundedSender<&'static str>,
) -> Result<()> {
    cx.provide::<Speller>(config)?;
    cx.wrap(0, async |_, word: String, next: Next<Shout>| {
        let once = next.run(&format!("{word}!")).await?;
        next.run(&format!("{once} again")).await
    })?;
    let (unloading, from_task) = (cx.cancelled(), tell.clone());
    cx.spawn(async move {
        unloading.await;
        Ok(from_task.send("cancelled")?)
    });
    cx.on_unload(async move |_| Ok(tell.send("undone")?))
}

#[tokio::test]
async fn a_service_calls_back_in_its_callers_scope() {
    let world = World::start().await;
    let cx = world.kernel.context();
    let ada = cx.narrow(&Scope::default().identity("user", "Ada")).unwrap();
    assert_eq!(soon(ada.service::<Speller>().greet(())).await.unwrap(), "Hi, Dr Ada");
    assert_eq!(soon(cx.service::<Speller>().greet(())).await.unwrap_err(), nobody());
}

#[tokio::test]
async fn a_stream_hears_a_cancel_after_its_call_has_returned() {
    let world = World::start().await;
    let (cx, canceller) = world.kernel.context().cancellable().unwrap();
    let mut letters = soon(cx.service::<Speller>().spell(Blob::new("ab"))).await.unwrap();
    for expected in ["a", "b"] {
        assert_eq!(soon(letters.try_next()).await.unwrap().unwrap(), expected);
    }
    canceller.cancel();
    assert_eq!(soon(letters.try_collect::<Vec<_>>()).await.unwrap(), ["cancelled"]);
}

#[tokio::test]
async fn a_waterfall_listener_calls_next_twice() {
    let world = World::start().await;
    let cx = world.kernel.context();
    let loud = cx.waterfall::<Shout, _>(&"hey".into(), async |_, word| Ok(word.to_uppercase()));
    assert_eq!(soon(loud).await.unwrap(), "HEY! AGAIN");
}

#[tokio::test]
async fn unloading_reaches_the_plugin() {
    let mut world = World::start().await;
    soon(world.kernel.remove("far")).await.unwrap();
    let mut news = [soon(world.news.recv()).await, soon(world.news.recv()).await];
    news.sort();
    assert_eq!(news, [Some("cancelled"), Some("undone")]);
}

#[tokio::test]
async fn a_refused_registration_fails_the_start() {
    let error = World::with(Definition::new("far").needs::<Titles>()).await.err().unwrap();
    assert!(error.message.contains("speller"), "{error}");
}

#[tokio::test]
async fn a_plugin_that_is_gone_is_unavailable() {
    let world = World::start().await;
    world.pair.far_side.abort();
    let error = soon(world.kernel.context().service::<Speller>().greet(())).await.unwrap_err();
    assert!(error.is(code::UNAVAILABLE), "{error}");
}
