//! `knowledge_graph_search`.

use harness_sdk::prelude::*;
use harness_seams::graph::{Direction, Exploration, Graph, GraphStore, Subgraph};
use harness_seams::prompt::{Render, Section, Sections};
use harness_seams::tools::{Call, Output, Tool};

const NAME: &str = "knowledge_graph_search";
const UNUSED: &str = "there is no graph space";
const ORDER: i32 = 121;
/// Above this, a result loses its properties and then its size, since JSON that is cut is no JSON.
const MAX_RESULT_BYTES: usize = 24_000;

/// Look up entities in the user's data by name. Gives them as JSON, with their relations and the paths between them.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The names or the id to begin at.
    query: String,
    /// Give only the shortest paths to the entity with this name.
    target: Option<String>,
    /// Follow only relations of these types.
    relations: Option<Vec<String>>,
    #[schemars(with = "Option<String>", extend("enum" = ["both", "out", "in"]))]
    direction: Option<Direction>,
    /// The most relations in a path. Default: 2, or 6 with `target`.
    #[schemars(range(min = 1, max = 6))]
    depth: Option<usize>,
    /// The most entities. Default: 25.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// Only in this space. Default: all.
    space: Option<String>,
}

pub fn add(cx: &Context, config: &Arc<NoConfig>) -> Result<()> {
    // The store may hold some, and this scope be granted none.
    let unused = async |cx: Context, _| {
        let is_empty = crate::reachable(&cx).await?.is_empty();
        Ok(is_empty.then(|| UNUSED.to_owned()))
    };
    Tool::new(NAME, run)
        .read_only()
        .subject("query")
        .wants_any::<GraphStore>("spaces", UNUSED)
        .hide(unused)
        .add(cx, config)?;
    let listing = cx.handler(async |cx: Context, _: Render| {
        Ok(format!("{NAME} has these spaces: {}.", crate::names(&crate::reachable(&cx).await?)))
    });
    cx.contribute::<Sections>(
        &Section::new("").order(ORDER).tools([NAME.to_owned()]).compute(listing),
    )
    .map(drop)
}

async fn run(call: Call, args: Args) -> Result<Output> {
    let asked = Exploration::new(args.query).target(args.target.unwrap_or_default());
    let asked = asked
        .spaces(Vec::from_iter(args.space.filter(|it| !it.is_empty())))
        .types(args.relations.unwrap_or_default());
    let asked = asked.direction(args.direction.unwrap_or_default()).depth(args.depth.unwrap_or(0));
    let (mut asked, graph) = (asked.limit(args.limit.unwrap_or(0)), call.service::<Graph>());
    let mut found = graph.search(asked.clone()).await?;
    let data = call.script().map(|_| json!(found));
    let count =
        |found: &[Subgraph]| found.iter().map(|part| part.entities.len()).max().unwrap_or(0);
    while !shrink(&mut found) && count(&found) > 1 {
        asked.limit = count(&found) / 2;
        found = graph.search(asked.clone()).await?;
    }
    let summary =
        format!("{} entities", found.iter().map(|part| part.entities.len()).sum::<usize>());
    let details = json!({ "summary": summary, "empty": found.is_empty(), "data": data });
    Ok(Output::new(json!(found).to_string()).details(details))
}

/// Drops properties, those of the named entities last. Tells whether it then fits.
fn shrink(found: &mut [Subgraph]) -> bool {
    let fits = |found: &[Subgraph]| json!(found).to_string().len() <= MAX_RESULT_BYTES;
    for spares_named in [true, false] {
        if fits(found) {
            return true;
        }
        for part in &mut *found {
            let others = part
                .entities
                .iter_mut()
                .filter(|it| !spares_named || !part.matched.contains(&it.id));
            others.for_each(|entity| entity.properties.clear());
            part.relations.iter_mut().for_each(|relation| relation.properties.clear());
            part.truncated = true;
        }
    }
    fits(found)
}
