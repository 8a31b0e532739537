//! Files and search on another machine, where `fs-local` does the work and enforces the scope.

use harness_remote::{Far, Link, Place};
use harness_sdk::abi::Envelope;
use harness_sdk::codec::{decode, encode};
use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Info};

plugin! {
    name: "fs-remote",
    config: Place,
    provides: [Fs],
    needs: [Link],
    lazy: true,
    start: start,
}

async fn start(cx: Context, place: Arc<Place>) -> Result<()> {
    let far = Arc::new(Far::new::<Fs>(&cx, &place, "fs-local", json!({})).await?);
    cx.forward::<Fs, _>(move |cx, method, request| {
        let far = far.clone();
        async move {
            match method.as_str() {
                "info" => encode(&Info::new(far.locate(&cx).await?.world)),
                "site" => site(&cx, &far, request).await,
                _ => far.open(&cx).await?.1.call(&cx, &method, request).await,
            }
        }
    })
}

/// The request stays JSON, so that fields which are newer than this plugin get through.
async fn site(cx: &Context, far: &Far, request: Envelope) -> Result<Envelope> {
    let mut survey: serde_json::Map<String, Value> = decode(request)?;
    let (location, opened) = far.open(cx).await?;
    if survey.get("root").and_then(Value::as_str).is_none_or(str::is_empty) {
        survey.insert("root".into(), json!(location.root));
    }
    opened.ask(cx, "site", encode(&survey)?).await
}
