//! A tenant's graphs.

use harness_sdk::prelude::*;
use harness_seams::graph::Direction;
use harness_seams::graph::{Binding, Exploration, Graph, GraphStore, Import};
use serde_json::Map;

use crate::call::{Call, check_id};
use crate::fault::invalid;
use crate::route::{Done, Items, Nothing, done};

/// A graph, as this tenant has it.
#[derive(Serialize, JsonSchema)]
pub struct Space {
    name: String,
    /// This tenant is its owner.
    writable: bool,
    entities: u64,
    relations: u64,
    /// For an admin: the tenants that it is shared with.
    readers: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    space: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Sought {
    space: String,
    /// Text that names the entities to begin at.
    query: String,
    /// Text that names where paths are to end.
    #[serde(default)]
    target: String,
    /// Follow only relations of this type. It may be repeated.
    #[serde(default)]
    relation: Vec<String>,
    /// Which way to follow them: `out`, `in` or `both`. Default: `both`.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["out", "in", "both"]))]
    direction: Direction,
    /// The most relations in a path. Default: 2, or 6 with a target.
    #[schemars(range(min = 1, max = 6))]
    depth: Option<usize>,
    /// The most entities. Default: 25.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
}

/// A part of a graph.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Subgraph {
    /// The ids of the entities that were named.
    matched: Vec<String>,
    /// Each has `id` and `name`, and may have `type` and `properties`.
    entities: Vec<Map<String, Value>>,
    /// Each has `from`, `type` and `to`, and may have `properties`.
    relations: Vec<Map<String, Value>>,
    /// Each has the ids of its `entities`, and the types of the `relations` between them.
    paths: Vec<Map<String, Value>>,
    /// There is more than the limits let through.
    truncated: bool,
    notes: Vec<String>,
}

/// How many rows of the files were of each kind.
#[derive(Default, Serialize, JsonSchema)]
pub struct Imported {
    entities: u64,
    relations: u64,
    skipped: u64,
    /// Rows that replaced an earlier one of their file.
    repeated: u64,
    /// Entities that replaced a stored one with the same id and another name.
    renamed: u64,
    /// The first of those that were skipped, each with its file, line and fault.
    faults: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Shared {
    space: String,
    /// The tenant.
    reader: String,
}

pub async fn spaces(call: Call, _: Nothing) -> Result<Items<Space>> {
    let (cx, mut items) = (call.as_tenant()?, Vec::new());
    for space in cx.service::<Graph>().spaces(()).await? {
        let size = cx.service::<GraphStore>().size(space.name.clone()).await?;
        let readers = if call.is_admin() { space.tenants } else { Vec::new() };
        items.push(Space {
            name: space.name,
            writable: space.writable,
            entities: size.entities,
            relations: size.relations,
            readers,
        });
    }
    Ok(Items::from_iter(items))
}

pub async fn search(
    call: Call,
    Sought { space, query, target, relation, direction, depth, limit }: Sought,
) -> Result<Subgraph> {
    let exploration =
        Exploration::new(query).spaces([space]).target(target).types(relation).direction(direction);
    let found = call
        .as_tenant()?
        .service::<Graph>()
        .search(exploration.depth(depth.unwrap_or(0)).limit(limit.unwrap_or(0)))
        .await?;
    Ok(found
        .first()
        .map(|part| serde_json::from_value(json!(part)))
        .transpose()?
        .unwrap_or_default())
}

pub async fn import(call: Call, Named { space }: Named) -> Result<Imported> {
    if call.files.is_empty() {
        return Err(invalid("no file was sent").remedy("send a multipart body, or `files` in JSON"));
    }
    let (graph, server) = (call.as_tenant()?.service::<Graph>(), call.server.clone());
    let importing = async move {
        let mut all = Imported::default();
        for file in call.files {
            let one =
                graph.import(Import::new(&space, file.bytes)).await.map_err(|error| {
                    match all.entities + all.relations {
                        0 => error.context(format!("`{}`", file.name)),
                        _ => error.context(format!(
                            "the files before `{}` went in, but not that",
                            file.name
                        )),
                    }
                })?;
            all.entities += one.entities;
            all.relations += one.relations;
            all.skipped += one.skipped;
            all.repeated += one.repeated;
            all.renamed += one.renamed;
            all.faults.extend(one.faults.iter().map(|fault| format!("{}: {fault}", file.name)));
        }
        Ok(all)
    };
    server.surely(importing).await
}

pub async fn remove(call: Call, Named { space }: Named) -> Result<Done> {
    call.as_tenant()?.service::<GraphStore>().delete(space).await.map(done)
}

pub async fn bind(call: Call, shared: Shared) -> Result<Done> {
    share(call, shared, false).await
}

pub async fn unbind(call: Call, shared: Shared) -> Result<Done> {
    share(call, shared, true).await
}

async fn share(call: Call, Shared { space, reader }: Shared, remove: bool) -> Result<Done> {
    check_id("reader", &reader)?;
    call.as_tenant()?
        .service::<GraphStore>()
        .bind(Binding::new(space, reader).remove(remove))
        .await
        .map(done)
}
