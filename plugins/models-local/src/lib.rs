//! Embedding, reranking, classifying and transcribing in this process.

mod audio;
mod encoder;
mod slot;
mod text;
mod whisper;

use harness_hub::Settings;
use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::models::{Backend, Backends, Labelling, Ranking, Recording, Texts};
use harness_seams::session::Session;

use slot::Slot;
use text::{Embedder, Judge};
use whisper::Whisper;

plugin! {
    name: "models-local",
    config: Settings,
    needs: [Http],
    uses: [Session],
    declarative: true,
    start: start,
}

async fn start(cx: Context, settings: Arc<Settings>) -> Result<()> {
    let (embedder, whisper) = (Slot::<Embedder>::new(&settings), Slot::<Whisper>::new(&settings));
    let [reranker, classifier] = [(); 2].map(|()| Slot::<Judge>::new(&settings));
    let backend = Backend::new("local")
        .embed(cx.handler(move |cx, Texts { texts, are_queries, access, .. }| {
            embedder.run(cx, access.model, move |cx, model| model.embed(cx, &texts, are_queries))
        }))
        .rerank(cx.handler(move |cx, Ranking { query, documents, access, .. }| {
            reranker.run(cx, access.model, move |cx, model| model.rerank(cx, &query, &documents))
        }))
        .classify(cx.handler(move |cx, Labelling { text, labels, access, .. }| {
            classifier.run(cx, access.model, move |cx, model| model.classify(cx, &text, &labels))
        }))
        .transcribe(cx.handler(move |cx: Context, Recording { bytes, language, access, .. }| {
            let (whisper, own) = (whisper.clone(), cx.clone());
            async move {
                // First, so that a bad file costs no download.
                let sound = cx.blocking(move || audio::decode(&own, bytes)).await?;
                whisper
                    .run(cx, access.model, move |cx, model| model.transcribe(cx, &sound, &language))
                    .await
            }
        }));
    cx.contribute::<Backends>(&backend).map(drop)
}
