//! `tool_search`, `tool_inspect` and `tool_invoke`. What they find goes into results, so the
//! request's prefix stays as it is.

use std::sync::LazyLock;

use harness_sdk::prelude::*;
use harness_seams::message::estimate_tokens;
use harness_seams::tools::{Effect, Offered, Output, Status, ToolUse};

use super::index::Index;
use super::{INSPECT, INVOKE, SEARCH, Shelf, guide};
use crate::described::Described;
use crate::tool::{Namespace, Run, Tool};

/// How many of the best hits come with their schemas, if those are small.
pub const WITH_SCHEMAS: usize = 3;
const SMALL_TOKENS: u64 = 500;
/// How many hits are described, and how many are at least named.
const DESCRIBED: usize = 6;
const NAMED: usize = 24;
const GIST_BYTES: usize = 160;

static SPECS: LazyLock<[Arc<Described>; 3]> = LazyLock::new(|| {
    let spec = |name: &str, description: &str, key: &str, more: Option<Value>| {
        let mut schema =
            json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]});
        if let Some(arguments) = more {
            schema["properties"]["arguments"] = arguments;
        }
        Arc::new(Described::native(name.into(), description.into(), schema))
    };
    // Some APIs refuse an object with no `properties`, and some servers' grammars close it unless told.
    let anything = json!({"type": "object", "properties": {}, "additionalProperties": true});
    [
        spec(SEARCH, "Find more tools by keywords.", "query", None),
        spec(INSPECT, "Show a tool's description and parameters.", "name", None),
        spec(INVOKE, "Call a tool that tool_search found.", "name", Some(anything)),
    ]
});

/// One snapshot's visible tools.
struct Library {
    shelf: Arc<Shelf>,
    inline: Vec<Arc<Tool>>,
}

/// What the three add to a request.
pub fn tokens() -> u64 {
    SPECS.iter().map(|spec| spec.measure().tokens).sum()
}

pub fn tools(cx: &Context, shelf: Arc<Shelf>, inline: Vec<Arc<Tool>>) -> [(Tool, Run); 3] {
    let library = Arc::new(Library { shelf, inline });
    let namespace = Arc::new(Namespace::of_row(cx.row()));
    let tool = |spec: &Arc<Described>,
                effect,
                key,
                answer: fn(&Library, &Scope, &str) -> Output| {
        let offered = Offered::new(&spec.own_name).effect(effect).subject(key);
        let library = library.clone();
        let run = cx.handler(move |cx, call: ToolUse| {
            let library = library.clone();
            let text = call.arguments[&call.subject].as_str().unwrap_or_default().to_owned();
            async move { Ok(answer(&library, &cx.scope(), &text)) }
        });
        (Tool { is_discovery: true, ..Tool::new(namespace.clone(), offered, spec.clone()) }, run)
    };
    let [search, inspect, invoke] = &*SPECS;
    [
        tool(search, Effect::Read, "query", Library::search),
        tool(inspect, Effect::Read, "name", Library::inspect),
        // The pipeline takes every well-formed call as one of the tool that it names.
        tool(invoke, Effect::Any, "name", |_, _, _| {
            invalid("Nothing ran: give `name` as a string, and `arguments` as an object.".into())
        }),
    ]
}

impl Library {
    fn deferred(&self, scope: &Scope) -> Vec<Arc<Tool>> {
        self.shelf.tools.iter().filter(|tool| is_open(tool, scope)).cloned().collect()
    }

    fn search(&self, scope: &Scope, query: &str) -> Output {
        let Shelf { tools, index, .. } = &*self.shelf;
        let index = index.get_or_init(|| Index::new(tools));
        let ranked = index.rank(query, |at| is_open(&tools[at], scope));
        let hits = Vec::from_iter(ranked.into_iter().map(|at| &*tools[at]));
        let mut parts = Vec::new();
        let inline = find(&self.inline, scope, query.trim());
        if let Some(tool) = inline {
            parts.push(format!("You already have `{}`: call it directly.", tool.name()));
        }
        if !hits.is_empty() {
            parts.extend(listing(&hits));
        } else if inline.is_none() {
            parts.push(self.hint(scope, query));
        }
        let found = Vec::from_iter(hits.iter().take(DESCRIBED).map(|tool| tool.name()));
        let summary = if found.is_empty() { "no match".into() } else { found.join(", ") };
        Output::new(parts.join("\n\n")).details(json!({"summary": summary, "tools": found}))
    }

    fn hint(&self, scope: &Scope, query: &str) -> String {
        let tools = self.deferred(scope);
        format!(
            "No tool matches.{} Try other words, in the tools' own language, or one of these origins:\n{}",
            guess(query, &tools),
            guide::for_hint(&tools)
        )
    }

    fn inspect(&self, scope: &Scope, name: &str) -> Output {
        if let Some(tool) = find(&self.shelf.tools, scope, name) {
            return Output::new(format!("{}\nCall it with {INVOKE}.", in_full(tool)));
        }
        if let Some(tool) = find(&self.inline, scope, name) {
            return Output::new(format!("{}\nCall it directly.", in_full(tool)));
        }
        let guess = guess(name, &self.deferred(scope));
        invalid(format!("There is no tool `{name:.80}`.{guess} {SEARCH} finds tools by keywords."))
    }
}

/// `scope` may be narrower than that of the snapshot.
fn is_open(tool: &Tool, scope: &Scope) -> bool {
    tool.is_granted(scope) && tool.is_fit()
}

fn find<'a>(tools: &'a [Arc<Tool>], scope: &Scope, name: &str) -> Option<&'a Arc<Tool>> {
    tools.iter().find(|tool| tool.is_named(name) && is_open(tool, scope))
}

/// Paragraphs, for hits that are best first.
fn listing(hits: &[&Tool]) -> Vec<String> {
    let mut parts = vec![format!(
        "Best first. Call one with {INVOKE}; if its parameters are not shown, use {INSPECT} first."
    )];
    for (rank, tool) in hits.iter().take(DESCRIBED).enumerate() {
        let whole = (rank < WITH_SCHEMAS).then(|| in_full(tool));
        parts.push(whole.filter(|it| estimate_tokens(it) <= SMALL_TOKENS).unwrap_or_else(|| {
            format!("{}: {}", heading(tool), guide::gist(&tool.described.description, GIST_BYTES))
        }));
    }
    let others = Vec::from_iter(hits.iter().take(NAMED).skip(DESCRIBED).map(|tool| tool.name()));
    if !others.is_empty() {
        let unnamed = hits.len().checked_sub(NAMED).filter(|&count| count > 0);
        let more = unnamed.map(|count| format!(", and {count} more")).unwrap_or_default();
        parts.push(format!("Also: {}{more}", others.join(", ")));
    }
    parts
}

fn heading(tool: &Tool) -> String {
    format!("{} (from {})", tool.name(), guide::label(&tool.namespace))
}

fn in_full(tool: &Tool) -> String {
    let (description, parameters) = (&tool.described.description, &tool.described.schema().shown);
    format!("{}: {}\nParameters: {parameters}", heading(tool), description.trim())
}

fn guess(name: &str, tools: &[Arc<Tool>]) -> String {
    let near = harness_schema::nearest(name, tools.iter().map(|tool| tool.name()));
    near.map(|near| format!(" Did you mean `{near}`?")).unwrap_or_default()
}

fn invalid(text: String) -> Output {
    Output::new(text).status(Status::Invalid)
}
