//! Two small services, and shorthands for plugins that use them.

use futures::FutureExt;
use futures::future::BoxFuture;
use harness_kernel::{Kernel, Row};
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use harness_sdk::{Definition, Service};
use parking_lot::Mutex;

service! {
    /// Runs whatever the test put behind it.
    pub struct Alpha = "alpha" version 1;
    pub trait AlphaProvider {
        /// Answers a word.
        fn ask(String) -> String;
    } optional {
        /// Counts up without end.
        fn count(()) -> Stream<u32>;
    }
}

service! {
    /// Only there to be needed.
    pub struct Beta = "beta" version 1;
    pub trait BetaProvider {
        /// Answers nothing.
        fn ping(()) -> ();
    }
}

type Answer = Box<dyn Fn(Context, String) -> BoxFuture<'static, Result<String>> + Send + Sync>;

pub struct Answering(Answer);

pub fn answering<R>(answer: impl Fn(Context, String) -> R + Send + Sync + 'static) -> Arc<Answering>
where
    R: Future<Output = Result<String>> + Send + 'static,
{
    Arc::new(Answering(Box::new(move |cx, word| answer(cx, word).boxed())))
}

#[async_trait]
impl AlphaProvider for Answering {
    async fn ask(&self, cx: Context, word: String) -> Result<String> {
        self.0(cx, word).await
    }

    async fn count(&self, cx: Context, (): ()) -> Result<Stream<u32>> {
        Ok(cx.stream(futures::stream::iter(0..).map(Ok)))
    }
}

#[async_trait]
impl BetaProvider for Answering {
    async fn ping(&self, _: Context, (): ()) -> Result<()> {
        Ok(())
    }
}

pub fn plugin(name: &str) -> Definition {
    Definition::new(name)
}

pub fn providing<S: Service>(name: &str, provider: Arc<S::Provider>) -> Definition {
    plugin(name)
        .provides::<S>()
        .start(move |cx, _| std::future::ready(cx.provide::<S>(provider.clone())))
}

/// Provides `alpha`, and answers with its own name.
pub fn alpha(name: &'static str) -> Definition {
    providing::<Alpha>(name, answering(move |_, _| async move { Ok(name.into()) }))
}

pub fn beta(name: &str) -> Definition {
    providing::<Beta>(name, answering(async |_, word| Ok(word)))
}

pub fn row(id: &str, plugin: Definition) -> Row {
    Row::new(id, plugin.build()).unwrap()
}

pub async fn kernel() -> Kernel {
    Kernel::new(Folders::new("/nowhere", "/nowhere", "/nowhere")).await.unwrap()
}

pub async fn booted<const N: usize>(plugins: [(&str, Definition); N]) -> Kernel {
    let kernel = kernel().await;
    kernel.boot(plugins.map(|(id, plugin)| row(id, plugin)).into()).await.unwrap();
    kernel
}

pub async fn ask(kernel: &Kernel, word: &str) -> Result<String> {
    kernel.context().service::<Alpha>().ask(word.into()).await
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    pub fn note(&self, what: impl Into<String>) {
        self.0.lock().push(what.into());
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    /// Has `plugin` note its start and its unloading.
    pub fn watch(&self, name: &'static str, plugin: Definition) -> Definition {
        let diary = self.clone();
        plugin.start(move |cx, _| {
            diary.note(format!("start {name}"));
            let diary = diary.clone();
            std::future::ready(cx.on_unload(async move |_| {
                diary.note(format!("stop {name}"));
                Ok(())
            }))
        })
    }

    /// A value that notes when it is dropped.
    pub fn on_drop(&self, what: &'static str) -> impl Send + Sync + use<> {
        struct Noted(Diary, &'static str);
        impl Drop for Noted {
            fn drop(&mut self) {
                self.0.note(self.1);
            }
        }
        Noted(self.clone(), what)
    }
}
