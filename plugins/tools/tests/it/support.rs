//! A registry, to which a test adds tools and sources.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::message::ToolCall;
use harness_seams::tools::{
    Catalog, Deferral, Effect, Found, Output, Snapshot, Sources, Standing, ToolEntry, ToolSpec,
    ToolUse, Tools, Toolset,
};
use harness_testkit::Bench;

service! {
    /// Lets the registry start. Calls that only read log nothing.
    pub struct NoSession = "session" version 1;
    pub trait NoSessionProvider {
        /// Never called.
        fn close(()) -> ();
    }
}

#[async_trait]
impl NoSessionProvider for () {
    async fn close(&self, _: Context, (): ()) -> Result<()> {
        Ok(())
    }
}

pub async fn registry(config: Value) -> Bench {
    let start = async |cx: Context, _| cx.provide::<NoSession>(Arc::new(()));
    let session = Definition::<NoConfig>::new("log").provides::<NoSession>().start(start).build();
    Bench::rig().define(session).plugin(&harness_tools::PLUGIN, config).start().await.unwrap()
}

/// It only reads, so it runs unasked, and takes an optional `text`.
pub fn found(name: &str, description: &str) -> Found {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    Found::new(name, description, schema).effect(Effect::Read).deferral(Deferral::Auto)
}

/// Its tools answer `NAMESPACE/NAME got ARGUMENTS`.
pub fn toolset(cx: &Context, namespace: &str, tools: &[Found]) -> Toolset {
    let own = namespace.to_owned();
    let run = cx.handler(move |_, call: ToolUse| {
        std::future::ready(Ok(Output::new(format!("{own}/{} got {}", call.name, call.arguments))))
    });
    Toolset::new(namespace, Blob::from_json(tools).unwrap(), run)
}

pub fn add_sets(cx: &Context, sets: Vec<Toolset>) {
    let source = cx.handler(move |_, ()| std::future::ready(Ok(sets.clone())));
    cx.contribute::<Sources>(&source).unwrap();
}

pub fn add_source(cx: &Context, namespace: &str, tools: &[Found]) {
    add_sets(cx, vec![toolset(cx, namespace, tools)]);
}

/// It answers `native`.
pub fn add_native(cx: &Context, name: &str) {
    let run = cx.handler(async |_, _| Ok(Output::new("native")));
    let entry = ToolEntry::new(ToolSpec::new(name, "", json!({})), run);
    cx.contribute::<Catalog>(&entry.effect(Effect::Read)).unwrap();
}

pub async fn snapshot(cx: &Context) -> Snapshot {
    cx.service::<Tools>().snapshot(()).await.unwrap()
}

pub async fn standing(cx: &Context, name: &str) -> Standing {
    let all = cx.service::<Tools>().survey(()).await.unwrap();
    all.into_iter().find(|tool| tool.name == name).unwrap()
}

/// The names in the request.
pub fn inline(snapshot: &Snapshot) -> Vec<String> {
    snapshot.specs.parse::<Vec<ToolSpec>>().unwrap().into_iter().map(|spec| spec.name).collect()
}

pub async fn call(cx: &Context, snapshot: &Snapshot, name: &str, arguments: Value) -> Output {
    snapshot.execute.call(cx, &ToolCall::new("call", name, arguments.to_string())).await.unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}
