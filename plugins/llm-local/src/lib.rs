//! A chat model in this process.
//!
//! `weights` reads a model, as `shape` describes it, and `network` runs it. `template` turns a request
//! into tokens of the `vocabulary`, `engine` generates more, and `reply` reads them as text and calls.

mod attention;
mod engine;
mod matrix;
mod network;
mod reply;
mod sampling;
mod shape;
mod template;
mod vectors;
mod vocabulary;
mod weights;

use futures::stream;
use harness_hub::{Recipe, Settings};
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::{Mutex, mpsc};
use harness_seams::http::Http;
use harness_seams::llm::{Adapter, Adapters, Dispatch, Event};
use harness_seams::session::Session;

use engine::Engine;

/// The last model that was used, by its name. It answers one request at a time.
type Loaded = Arc<Mutex<Option<(String, Engine)>>>;

plugin! {
    name: "llm-local",
    config: Settings,
    needs: [Http],
    uses: [Session],
    declarative: true,
    start: async |cx: Context, settings: Arc<Settings>| {
        let loaded = Loaded::default();
        let stream = cx.handler(move |cx, dispatch| stream(cx, settings.clone(), loaded.clone(), dispatch));
        cx.contribute::<Adapters>(&Adapter::new("local", stream)).map(drop)
    },
}

async fn stream(
    cx: Context,
    settings: Arc<Settings>,
    loaded: Loaded,
    dispatch: Dispatch,
) -> Result<Stream<Event>> {
    let mut loaded = cx.unless_cancelled(loaded.lock_owned()).await?;
    let name = dispatch.request.header.route.model.clone();
    if loaded.as_ref().is_none_or(|(had, _)| *had != name) {
        let found = harness_hub::obtain(&cx, &settings, &name, recipe()).await?;
        // Before the next is read, so that they need not both fit.
        *loaded = None;
        let (own, path) = (cx.clone(), found.path.clone());
        let engine = cx.blocking(move || Engine::load(&own, &path)).await;
        *loaded = Some((name, engine.map_err(|error| found.blame(error))?));
    }
    let (events, received) = mpsc::unbounded_channel();
    let (own, failures) = (cx.clone(), events.clone());
    let work = cx.blocking(move || {
        // Taken out, so that a panic leaves no half-changed cache behind.
        let Some((name, mut engine)) = loaded.take() else { return Ok(()) };
        let answered = engine.answer(&own, &dispatch, &events);
        *loaded = Some((name, engine));
        drop(loaded);
        let _ = events.send(answered.map(Event::Done));
        Ok(())
    });
    cx.spawn(async move {
        if let Err(panic) = work.await {
            let _ = failures.send(Err(panic));
        }
        Ok(())
    });
    Ok(cx.stream(stream::unfold(received, async |mut received| {
        Some((received.recv().await?, received))
    })))
}

fn recipe() -> Recipe {
    Recipe {
        files: &["tokenizer.json"],
        extras: &[],
        advice: "A small model manages simple questions about files, and little more. `--model OWNER/NAME` \
            takes a larger one, such as ibm-granite/granite-4.0-micro, or a folder or .gguf file; see \
            docs/local-models.md."
            .into(),
        vet: weights::vet,
        finish: weights::convert,
    }
}
