//! Keys, settings, usage, and what the server itself is made of.

use std::marker::PhantomData;
use std::sync::LazyLock;

use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::records::{Put, path};
use harness_seams::tools::Tools;
use harness_seams::turns::{Turns, USAGE};
use serde_json::Map;

use crate::call::{Call, tenant_id};
use crate::fault::invalid;
use crate::keys::{Key, Rights};
use crate::route::{Done, Items, Nothing, Written, done, response};
use crate::tenant::{SETTINGS, Settings};
use crate::turn::word;

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    id: String,
}

/// A new key.
#[derive(Serialize, JsonSchema)]
pub struct NewKey {
    /// Its secret, which is given only this once.
    key: String,
    #[serde(flatten)]
    about: Key,
}

pub async fn keys(call: Call, _: Nothing) -> Result<Items<Key>> {
    Ok(Items::from_iter(Key::all(&call.server).await?))
}

pub async fn create_key(call: Call, rights: Rights) -> Result<NewKey> {
    // Whoever put them there meant a pin, and would get a key that has none.
    let is_stray = |asserted: &Option<String>, pinned| asserted.is_some() && asserted != pinned;
    if is_stray(&call.context.tenant_id, &rights.tenant_id)
        || is_stray(&call.context.user_id, &rights.user_id)
    {
        return Err(invalid("`tenantId` and `userId` pin a key only at the top of the body"));
    }
    let (about, secret) = Key::create(&call.server, rights).await?;
    Ok(NewKey { key: secret.expose().into(), about })
}

pub async fn revoke_key(call: Call, Named { id }: Named) -> Result<Done> {
    Key::revoke(&call.server, &id).await.map(done)
}

/// Who calls.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    key: Key,
    user_id: String,
    /// Null for the default tenant.
    tenant_id: Option<String>,
}

pub async fn me(call: Call, _: Nothing) -> Result<Caller> {
    Ok(Caller { key: call.key, user_id: call.owner.user, tenant_id: tenant_id(&call.owner.tenant) })
}

pub async fn settings(call: Call, _: Nothing) -> Result<Settings> {
    Settings::stored(&call.server, &call.owner.tenant).await
}

pub async fn put_settings(call: Call, settings: Settings) -> Result<Settings> {
    settings.check()?;
    settings.check_apis(&call.server).await?;
    settings.check_tools(&call.server, &call.owner.tenant).await?;
    call.server
        .records()
        .put(Put::new(path([SETTINGS, &call.owner.tenant]), crate::stored::stamped(&settings)))
        .await?;
    Ok(settings)
}

#[derive(Deserialize, JsonSchema)]
pub struct Days {
    /// The first UTC day, such as `2027-01-31`.
    #[schemars(pattern(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))]
    from: Option<String>,
    /// The last.
    #[schemars(pattern(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))]
    to: Option<String>,
}

/// One tenant's UTC day.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Day {
    /// Null for the default tenant.
    tenant_id: Option<String>,
    day: String,
    turns: u64,
    /// Answered model requests, with those for memory, compaction and discovery.
    requests: u64,
    input_tokens: u64,
    output_tokens: u64,
    /// US dollars.
    cost: f64,
    /// The requests to a model with no known price, which `cost` leaves out.
    unpriced_requests: u64,
}

/// An admin who names no tenant gets all.
pub async fn usage(call: Call, Days { from, to }: Days) -> Result<Items<Day>> {
    let is_all = call.is_admin() && call.owner.tenant.is_empty();
    let records = call
        .server
        .records()
        .list(if is_all { path([USAGE]) } else { path([USAGE, &call.owner.tenant]) })
        .await?;
    let days = records.into_iter().filter_map(|record| {
        let [_, tenant, day] = <[String; 3]>::try_from(record.path).ok()?;
        let sum = |name: &str| record.value[name].as_f64().unwrap_or_default();
        let [turns, requests, input_tokens, output_tokens, unpriced_requests] =
            ["turns", "requests", "input", "output", "unpriced"].map(|name| sum(name) as u64);
        let cost = (sum("cost") * 1e9).round() / 1e9;
        Some(Day {
            tenant_id: tenant_id(&tenant),
            day,
            turns,
            requests,
            input_tokens,
            output_tokens,
            cost,
            unpriced_requests,
        })
    });
    Ok(days
        .filter(|it| {
            from.as_ref().is_none_or(|from| *from <= it.day)
                && to.as_ref().is_none_or(|to| it.day <= *to)
        })
        .collect())
}

/// A registered tool.
#[derive(Serialize, JsonSchema)]
pub struct Tool {
    name: String,
    /// The row that adds it.
    row: String,
    /// `registered` is hidden, `visible` is refused, `callable` needs approval, and `executable` runs unasked.
    state: String,
    reason: String,
    /// The model must search for it.
    deferred: bool,
}

pub async fn tools(call: Call, _: Nothing) -> Result<Items<Tool>> {
    let all = call.as_agent().await?.service::<Tools>().survey(()).await?.into_iter();
    Ok(all
        .map(|it| Tool {
            name: it.name,
            row: it.row,
            state: word(it.state),
            reason: it.reason,
            deferred: it.deferred,
        })
        .collect())
}

/// A row of the profile.
#[derive(Serialize, JsonSchema)]
pub struct Plugin {
    id: String,
    name: String,
    version: String,
    state: String,
    /// The library's path, the command, or `linked`.
    source: String,
}

pub async fn plugins(call: Call, _: Nothing) -> Result<Items<Plugin>> {
    let all = call.server.cx.service::<Host>().rows(()).await?.into_iter();
    Ok(all
        .map(|it| Plugin {
            id: it.id,
            name: it.name,
            version: it.version,
            state: it.state,
            source: it.source,
        })
        .collect())
}

pub async fn metrics(call: Call, _: Nothing) -> Result<Written<String>> {
    let running = call.server.cx.service::<Turns>().list(()).await?;
    let waiting = running.iter().filter(|turn| !turn.waiting.is_empty()).count();
    let text = call.server.metrics.render(running.len(), waiting);
    Ok(Written(response("text/plain; version=0.0.4; charset=utf-8", text), PhantomData))
}

pub async fn openapi(_: Call, _: Nothing) -> Result<Written<Map<String, Value>>> {
    static TEXT: LazyLock<String> =
        LazyLock::new(|| crate::openapi::document(&super::ALL).to_string());
    Ok(Written(response("application/json", TEXT.as_str()), PhantomData))
}
