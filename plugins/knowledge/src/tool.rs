//! `knowledge_base_search`.

use std::time::Instant;

use harness_sdk::prelude::*;
use harness_seams::knowledge::{Hit, Knowledge, Search};
use harness_seams::passages::{Passage, Passages};
use harness_seams::prompt::{Render, Section, Sections};
use harness_seams::session::Session;
use harness_seams::tools::{Call, Output, Tool};

use crate::escalate::{self, Band, Ladder, Searched};
use crate::{Config, base};

const NAME: &str = "knowledge_base_search";
const UNUSED: &str = "there is no collection";
const ORDER: i32 = 120;

/// Search the user's documents. Cite the source of what you use, with its heading or page.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A question, or the words to find.
    query: String,
    /// Only in these collections. Default: all.
    collections: Option<Vec<String>>,
    /// Default: 5.
    #[schemars(range(min = 1, max = 20))]
    limit: Option<usize>,
}

struct State {
    config: Arc<Config>,
    ladder: Ladder,
}

pub fn add(cx: &Context, config: Arc<Config>) -> Result<()> {
    // The store may hold some, and this scope be granted none.
    let unused = async |cx: Context, _| {
        let is_empty = base::reachable(&cx).await?.is_empty();
        Ok(is_empty.then(|| UNUSED.to_owned()))
    };
    let tool = Tool::new(NAME, run)
        .read_only()
        .subject("query")
        .wants_any::<Passages>("collections", UNUSED)
        .hide(unused);
    tool.add(cx, &Arc::new(State { config, ladder: Ladder::default() }))?;
    let listing = cx.handler(async |cx: Context, _: Render| {
        Ok(format!("{NAME} has these collections: {}.", base::names(&base::reachable(&cx).await?)))
    });
    cx.contribute::<Sections>(
        &Section::new("").order(ORDER).tools([NAME.to_owned()]).compute(listing),
    )
    .map(drop)
}

async fn run(call: Call<State>, args: Args) -> Result<Output> {
    let (State { config, ladder }, session) = (call.config(), call.service::<Session>());
    let search = Search::new(&args.query).collections(args.collections.unwrap_or_default());
    let (mut search, mut notes) = (search.limit(args.limit.unwrap_or(0)), Vec::new());
    let earlier = if config.escalate { ladder.climb(&session).await? } else { None };
    if let Some(earlier) = &earlier {
        notes.push(match escalate::widen(&call, &mut search, earlier).await {
            Ok(()) => format!("Also searched for: {}", search.rewordings.join(" | ")),
            Err(error) => format!("Other wordings could not be tried: {}", error.message),
        });
    }
    let began = Instant::now();
    let found = call.service::<Knowledge>().search(search).await?;
    let micros = began.elapsed().as_micros() as u64;
    let band = Band::of(config, found.relevance);
    session.log(&Searched { query: args.query, relevance: found.relevance, band, micros }).await?;
    notes.extend(found.warnings);
    notes.extend(match band {
        _ if found.hits.is_empty() => Some("Nothing was found.".into()),
        Band::Good => None,
        Band::Salvageable if config.escalate && !escalate::is_spent(&session).await? => Some(
            "If these don't answer, search once more: that search will also try other wordings."
                .into(),
        ),
        _ => Some(
            "These may not answer. If they don't, say that the documents don't seem to.".into(),
        ),
    });

    let shown = (1..)
        .zip(&found.hits)
        .map(|(n, hit)| format!("[{n}] {}\n{}", citation(&hit.passage), hit.passage.text));
    let text =
        Vec::from_iter(shown.chain(notes.iter().map(|note| format!("[{note}]")))).join("\n\n");
    let is_for_program = call.script().is_some();
    let mut details = json!({
        "summary": format!("{} passages", found.hits.len()), "empty": found.hits.is_empty(),
        "relevance": found.relevance, "escalated": earlier.is_some(),
    });
    details[if is_for_program { "data" } else { "hits" }] =
        found.hits.iter().map(|hit| object(hit, is_for_program)).collect();
    Ok(Output::new(text).details(details))
}

pub fn citation(Passage { source, heading, page, line, .. }: &Passage) -> String {
    let parts = [
        Some(if *line > 0 { format!("{source}:{line}") } else { source.clone() }),
        (*page > 0).then(|| format!("page {page}")),
        (!heading.is_empty()).then(|| format!("under \"{heading}\"")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

pub fn object(Hit { collection, passage, score, .. }: &Hit, with_text: bool) -> Value {
    let counted = |number: u32| Some(number).filter(|number| *number > 0);
    let mut object = json!({
        "collection": collection, "source": passage.source, "heading": Some(&passage.heading).filter(|it| !it.is_empty()),
        "page": counted(passage.page), "line": counted(passage.line), "score": (f64::from(*score) * 1e6).round() / 1e6,
    });
    if with_text {
        object["text"] = json!(passage.text);
    }
    object
}
