//! `plugin!`, and the things that its `adds` takes.

use futures::channel::mpsc;
use harness_kernel::Row;
use harness_kernel::load::open_linked;
use harness_sdk::hook::{Emit, Serial, Waterfall};
use harness_sdk::prelude::*;
use harness_sdk::protocol::Contract;

use crate::support::*;

struct Wrap;

impl Waterfall for Wrap {
    const NAME: &'static str = "wrap";
    type Input = String;
    type Output = String;
}

struct Question;

impl Serial for Question {
    const NAME: &'static str = "question";
    type Input = ();
    type Output = String;
}

struct News;

impl Emit for News {
    const NAME: &'static str = "news";
    type Event = Handler<String, ()>;
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    word: String,
}

struct Echo(Arc<Config>);

#[async_trait]
impl AlphaProvider for Echo {
    async fn ask(&self, _: Context, word: String) -> Result<String> {
        Ok(word + &self.0.word)
    }
}

async fn append(_: Context, config: Arc<Config>, text: String, next: Next<Wrap>) -> Result<String> {
    next.run(&(text + &config.word)).await
}

async fn tell(cx: Context, config: Arc<Config>, hear: Handler<String, ()>) -> Result<()> {
    hear.call(&cx, &config.word).await
}

// In no usual order, and with no comma at the end.
plugin! {
    adds: [
        Listener::wrap(Wrap, append),
        Listener::wrap(Wrap, async |_, _, text, next| next.run(&(text + "<")).await).priority(-1),
        Listener::answer(Question, async |_, config: Arc<Config>, ()| Ok(Some(config.word.clone()))),
        Listener::observe(News, tell),
        Alpha::served_by(Echo),
    ],
    uses: [Beta],
    provides: [Alpha],
    name: "declared",
    config: Config
}

#[tokio::test]
async fn listeners_and_providers_need_no_start_function() {
    let row = Row::new("declared", open_linked(&PLUGIN).unwrap()).unwrap();
    assert_eq!(row.manifest.provides, [Contract::new("alpha", 1_u32)]);
    assert_eq!(row.manifest.uses, [Contract::new("beta", 1_u32)]);
    let kernel = kernel().await;
    kernel.boot(vec![row.config(json!({ "word": "!" }))]).await.unwrap();
    let cx = kernel.context();

    assert_eq!(cx.service::<Alpha>().ask("a".into()).await.unwrap(), "a!");
    let wrapped = cx.waterfall::<Wrap, _>(&"a".into(), async |_, text| Ok(text));
    assert_eq!(wrapped.await.unwrap(), "a<!");
    assert_eq!(cx.serial::<Question>(&()).await.unwrap().unwrap(), "!");
    let (sender, mut heard) = mpsc::unbounded::<String>();
    let hear = cx.handler(move |_, word| {
        std::future::ready(sender.unbounded_send(word).map_err(Error::from))
    });
    cx.emit::<News>(&hear).await.unwrap();
    assert_eq!(heard.next().await.unwrap(), "!");
}
