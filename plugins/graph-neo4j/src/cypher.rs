//! The queries. Their text is constant: names, ids and types are only ever parameters. Each node's `key`
//! begins with its space's random id, which only a binding gives.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::graph::{
    Around, Batch, Binding, Direction, Entity, Ids, Keyed, Lookup, Relation, Size, Space, no_space,
    not_owner, type_form,
};
use serde::de::DeserializeOwned;

use crate::bolt::Transaction;

/// What a binding's node holds.
#[derive(Serialize, Deserialize)]
struct Bound {
    tenant: String,
    name: String,
    space: String,
    is_owner: bool,
}

impl Bound {
    fn key(&self, within: &str) -> String {
        format!("{}/{within}", self.space)
    }

    fn keys(&self, all: &[String]) -> Vec<String> {
        all.iter().map(|it| self.key(it)).collect()
    }

    async fn store(&self, it: &mut Transaction) -> Result<()> {
        let cypher = "CREATE (:HarnessBinding {key: $key, tenant: $tenant, space: $space, json: $json, changes: 0})";
        let (key, json) = (binding_key(&self.tenant, &self.name), serde_json::to_string(self)?);
        it.run(
            cypher,
            json!({ "key": key, "tenant": self.tenant, "space": self.space, "json": json }),
        )
        .await
        .map(drop)
    }
}

fn binding_key(tenant: &str, name: &str) -> String {
    json!([tenant, name]).to_string()
}

async fn parsed<T: DeserializeOwned>(
    it: &mut Transaction,
    cypher: &'static str,
    parameters: Value,
) -> Result<Vec<T>> {
    it.run(cypher, parameters).await?.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

async fn lookup(it: &mut Transaction, tenant: &str, name: &str) -> Result<Option<Bound>> {
    let cypher = "MATCH (b:HarnessBinding {key: $key}) RETURN b.json AS it";
    Ok(parsed(it, cypher, json!({ "key": binding_key(tenant, name) })).await?.pop())
}

async fn bound(it: &mut Transaction, tenant: &str, name: &str) -> Result<Bound> {
    lookup(it, tenant, name).await?.ok_or_else(|| no_space(name))
}

/// Writing to the owner's binding makes a space's writers take turns.
async fn owned(it: &mut Transaction, tenant: &str, name: &str) -> Result<Bound> {
    let cypher =
        "MATCH (b:HarnessBinding {key: $key}) SET b.changes = b.changes + 1 RETURN b.json AS it";
    let found =
        parsed::<Bound>(it, cypher, json!({ "key": binding_key(tenant, name) })).await?.pop();
    Some(found.ok_or_else(|| no_space(name))?)
        .filter(|bound| bound.is_owner)
        .ok_or_else(|| not_owner(name))
}

pub async fn spaces(it: &mut Transaction, tenant: &str) -> Result<Vec<Space>> {
    let cypher = "MATCH (b:HarnessBinding {tenant: $tenant}) RETURN b.json AS it";
    let mut spaces = Vec::new();
    for bound in parsed::<Bound>(it, cypher, json!({ "tenant": tenant })).await? {
        let cypher = "MATCH (b:HarnessBinding {space: $space}) RETURN b.tenant AS it";
        let mut tenants = if bound.is_owner {
            it.run(cypher, json!({ "space": bound.space })).await?
        } else {
            Vec::new()
        };
        tenants.retain(|other| other != tenant);
        tenants.sort();
        spaces.push(Space::new(bound.name, bound.is_owner).tenants(tenants));
    }
    spaces.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(spaces)
}

pub async fn size(it: &mut Transaction, tenant: &str, name: &str) -> Result<Size> {
    let space = json!({ "space": bound(it, tenant, name).await?.space });
    let entities =
        "MATCH (e:HarnessEntity {space: $space}) WITH count(e) AS n RETURN toString(n) AS it";
    let relations = "MATCH (:HarnessEntity {space: $space})-[r:RELATED]->() WITH count(r) AS n RETURN toString(n) AS it";
    let (entities, relations) = (
        parsed::<u64>(it, entities, space.clone()).await?,
        parsed::<u64>(it, relations, space).await?,
    );
    Ok(Size::new(entities.iter().sum::<u64>(), relations.iter().sum::<u64>()))
}

pub async fn put(it: &mut Transaction, tenant: &str, batch: &Batch) -> Result<()> {
    if lookup(it, tenant, &batch.space).await?.is_none() {
        let space = uuid::Uuid::new_v4().simple().to_string();
        Bound { tenant: tenant.into(), name: batch.space.clone(), space, is_owner: true }
            .store(it)
            .await?;
    }
    let bound = owned(it, tenant, &batch.space).await?;
    let key = |keyed: &Keyed| bound.key(&keyed.entity.id);
    let cypher = "UNWIND $keys AS key MATCH (e:HarnessEntity {key: key}) RETURN e.key AS it";
    let present = HashSet::<String>::from_iter(
        it.run(cypher, json!({ "keys": Vec::from_iter(batch.entities.iter().map(key)) })).await?,
    );
    let new = Vec::from_iter(
        batch.entities.iter().filter(|it| !it.stand_in || !present.contains(&key(it))),
    );

    let replaced = Vec::from_iter(new.iter().map(|it| key(it)).filter(|key| present.contains(key)));
    let cypher = "UNWIND $keys AS key MATCH (:HarnessEntity {key: key})<-[f:FINDS]-() DELETE f";
    it.run(cypher, json!({ "keys": replaced })).await?;
    let rows = new.iter().map(|it| json!({ "key": key(it), "name": it.entity.name, "type": it.entity.kind, "json": json!(it.entity).to_string() }));
    let cypher = "UNWIND $rows AS row MERGE (e:HarnessEntity {key: row.key})
        SET e.space = $space, e.name = row.name, e.type = row.type, e.json = row.json";
    it.run(cypher, json!({ "rows": Vec::from_iter(rows), "space": bound.space })).await?;

    let keys = HashSet::<String>::from_iter(new.iter().flat_map(|it| bound.keys(&it.keys)));
    let cypher =
        "UNWIND $keys AS key MERGE (k:HarnessKey {key: key}) ON CREATE SET k.space = $space";
    it.run(cypher, json!({ "keys": keys, "space": bound.space })).await?;
    let rows = new.iter().flat_map(|it| {
        bound.keys(&it.keys).into_iter().map(|own| json!({ "key": own, "entity": key(it) }))
    });
    let cypher = "UNWIND $rows AS row MATCH (k:HarnessKey {key: row.key}) MATCH (e:HarnessEntity {key: row.entity})
        CREATE (k)-[:FINDS]->(e)";
    it.run(cypher, json!({ "rows": Vec::from_iter(rows) })).await?;

    let row = |it: &Relation| json!({ "source": bound.key(&it.from), "target": bound.key(&it.to), "type": it.kind, "form": type_form(&it.kind), "json": json!(it).to_string() });
    let cypher = "UNWIND $rows AS row MATCH (a:HarnessEntity {key: row.source}) MATCH (b:HarnessEntity {key: row.target})
        MERGE (a)-[r:RELATED {type: row.type}]->(b) SET r.form = row.form, r.json = row.json";
    it.run(cypher, json!({ "rows": Vec::from_iter(batch.relations.iter().map(row)) }))
        .await
        .map(drop)
}

pub async fn find(it: &mut Transaction, tenant: &str, asked: &Lookup) -> Result<Vec<Entity>> {
    let keys = bound(it, tenant, &asked.space).await?.keys(&asked.keys);
    let cypher = "UNWIND $keys AS key MATCH (:HarnessKey {key: key})-[:FINDS]->(e)
        WITH key, collect(e.json) AS found UNWIND found[0..$most] AS it RETURN DISTINCT it";
    parsed(it, cypher, json!({ "keys": keys, "most": asked.limit })).await
}

pub async fn closest(it: &mut Transaction, tenant: &str, asked: &Lookup) -> Result<Vec<Entity>> {
    let keys = bound(it, tenant, &asked.space).await?.keys(&asked.keys);
    let cypher = "UNWIND $keys AS key MATCH (:HarnessKey {key: key})-[:FINDS]->(e)
        WITH e, count(key) AS shared ORDER BY shared DESC LIMIT $most RETURN e.json AS it";
    parsed(it, cypher, json!({ "keys": keys, "most": asked.limit })).await
}

pub async fn entities(it: &mut Transaction, tenant: &str, asked: &Ids) -> Result<Vec<Entity>> {
    let keys = bound(it, tenant, &asked.space).await?.keys(&asked.ids);
    let cypher =
        "UNWIND $keys AS key MATCH (e:HarnessEntity {key: key}) RETURN DISTINCT e.json AS it";
    parsed(it, cypher, json!({ "keys": keys })).await
}

pub async fn relations(
    it: &mut Transaction,
    tenant: &str,
    asked: &Around,
) -> Result<Vec<Relation>> {
    macro_rules! along {
        ($pattern:literal) => {
            concat!(
                "UNWIND $keys AS key MATCH (:HarnessEntity {key: key})",
                $pattern,
                "() WHERE (size($types) = 0 OR r.form IN $types) AND NOT r.form IN $except
                RETURN DISTINCT r.json AS it LIMIT $most"
            )
        };
    }
    let cypher = match asked.direction {
        Direction::Out => along!("-[r:RELATED]->"),
        Direction::In => along!("<-[r:RELATED]-"),
        _ => along!("-[r:RELATED]-"),
    };
    let keys = bound(it, tenant, &asked.space).await?.keys(&asked.ids);
    parsed(
        it,
        cypher,
        json!({ "keys": keys, "types": asked.types, "except": asked.except, "most": asked.limit }),
    )
    .await
}

pub async fn bind(it: &mut Transaction, owner: &str, binding: &Binding) -> Result<()> {
    let (Binding { space: name, tenant, .. }, own) =
        (binding, owned(it, owner, &binding.space).await?);
    match (lookup(it, tenant, name).await?.map(|other| other.space == own.space), binding.remove) {
        (Some(true), true) => {
            let cypher = "MATCH (b:HarnessBinding {key: $key}) DELETE b";
            it.run(cypher, json!({ "key": binding_key(tenant, name) })).await.map(drop)
        }
        (Some(false), false) => Err(binding.conflict()),
        (None, false) => Bound { tenant: tenant.clone(), is_owner: false, ..own }.store(it).await,
        _ => Ok(()),
    }
}

/// As much as one transaction should. Tells whether the space is then gone.
pub async fn delete_some(it: &mut Transaction, tenant: &str, name: &str) -> Result<bool> {
    let space = json!({ "space": owned(it, tenant, name).await?.space });
    for cypher in [
        "MATCH (n:HarnessKey {space: $space}) WITH n, n.key AS it LIMIT 2000 DETACH DELETE n RETURN it",
        "MATCH (n:HarnessEntity {space: $space}) WITH n, n.key AS it LIMIT 2000 DETACH DELETE n RETURN it",
    ] {
        if !it.run(cypher, space.clone()).await?.is_empty() {
            return Ok(false);
        }
    }
    it.run("MATCH (b:HarnessBinding {space: $space}) DELETE b", space).await.map(|_| true)
}
