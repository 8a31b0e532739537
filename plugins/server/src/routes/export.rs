//! Exporting a session, a user or a tenant as one JSON object, which is written as it is read.

use std::marker::PhantomData;

use axum::body::Body;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::SinkExt;
use futures::channel::mpsc;
use harness_front::erase::descendants;
use harness_sdk::prelude::*;
use harness_seams::artifacts::{self, Artifacts};
use harness_seams::knowledge::Knowledge;
use harness_seams::memory::{Item, Memory, Selection};
use harness_seams::passages::{self, Lookup, Passages};
use harness_seams::scope::SESSION;
use harness_seams::session::events::UserAttachment;
use harness_seams::session::{Query, Read, Session};

use super::knowledge::Hit;
use super::memory::Remembered;
use super::sessions::{self, Event, Named};
use crate::call::{Call, Owner, tenant_id};
use crate::fault::{absent, if_there};
use crate::route::{Nothing, Written, response};
use crate::turn::Line;

const VERSION: u32 = 1;
const CHUNK_BYTES: usize = 32 << 10;
const PASSAGES_AT_ONCE: usize = 200;

/// If the export fails halfway, the connection is cut, so it is never taken for whole.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes what is written")]
pub struct Export {
    /// It changes only if an older reader would misread the document.
    version: u32,
    tenant_id: Option<String>,
    users: Vec<ExportedUser>,
    /// Only in a tenant's.
    collections: Vec<ExportedCollection>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes what is written")]
struct ExportedUser {
    user_id: String,
    /// With those of subagents.
    sessions: Vec<ExportedSession>,
    memories: Vec<Remembered>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes what is written")]
struct ExportedSession {
    id: String,
    events: Vec<Event>,
    /// The files that came with its prompts, and are still kept.
    attachments: Vec<ExportedFile>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes what is written")]
struct ExportedFile {
    name: String,
    media_type: String,
    base64: String,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes what is written")]
struct ExportedCollection {
    name: String,
    passages: Vec<Hit>,
}

pub async fn session(call: Call, Named { session_id }: Named) -> Result<Written<Export>> {
    let found = sessions::find(&call, &session_id).await?;
    Ok(export(call, found.owner.tenant, vec![found.owner.user], Extent::Session(found.id)))
}

pub async fn user(call: Call, _: Nothing) -> Result<Written<Export>> {
    let (Owner { tenant, user }, cx) = (call.owner.clone(), call.as_user()?);
    // A request that forgot its tenant must not pass for a user who has no data.
    if tenant.is_empty()
        && cx.service::<Session>().list(Query::new().kind("*")).await?.is_empty()
        && memories(&cx).await?.is_empty()
    {
        return Err(absent("user", &user).remedy("for a user of a tenant, give `tenantId`"));
    }
    Ok(export(call, tenant, vec![user], Extent::User))
}

pub async fn tenant(call: Call, _: Nothing) -> Result<Written<Export>> {
    let (tenant, users) =
        (call.owner.tenant.clone(), super::erase::users(&call.as_tenant()?).await?);
    Ok(export(call, tenant, users.into_iter().collect(), Extent::Tenant))
}

async fn memories(cx: &Context) -> Result<Vec<Item>> {
    if_there(cx.service::<Memory>().list(Selection::new().all_workspaces(true)).await)
}

enum Extent {
    Session(String),
    User,
    Tenant,
}

fn export(call: Call, tenant: String, users: Vec<String>, extent: Extent) -> Written<Export> {
    let (chunks, body) = mpsc::channel(1);
    call.server.clone().cx.spawn(async move {
        let mut writer = Writer { chunks, pending: Vec::new(), is_first: true, call, extent };
        if let Err(error) = writer.all(tenant, users).await
            && !writer.chunks.is_closed()
        {
            let _ = writer.chunks.send(Err(error.clone())).await;
            return Err(error.context("an export failed"));
        }
        Ok(())
    });
    Written(response("application/json", Body::from_stream(body)), PhantomData)
}

struct Writer {
    chunks: mpsc::Sender<Result<Vec<u8>>>,
    pending: Vec<u8>,
    /// Nothing is in the array that was last opened.
    is_first: bool,
    call: Call,
    extent: Extent,
}

impl Writer {
    async fn all(&mut self, tenant: String, users: Vec<String>) -> Result<()> {
        self.item(
            format!(
                "{{\"version\":{VERSION},\"tenantId\":{},\"users\":[",
                json!(tenant_id(&tenant))
            )
            .as_bytes(),
        )
        .await?;
        self.is_first = true;
        for user in users {
            self.user(Owner { tenant: tenant.clone(), user }).await?;
        }
        self.next_array("collections");
        if let Extent::Tenant = self.extent {
            self.collections().await?;
        }
        self.close();
        Ok(self.chunks.send(Ok(std::mem::take(&mut self.pending))).await?)
    }

    async fn user(&mut self, owner: Owner) -> Result<()> {
        let cx = self.call.server.within(owner.scope())?;
        let sessions = cx.service::<Session>();
        let mut ids = match &self.extent {
            Extent::Session(id) => vec![id.clone()],
            _ => sessions.list(Query::new().kind("*")).await?.into_iter().map(|it| it.id).collect(),
        };
        for top in ids.clone() {
            ids.extend(descendants(&sessions, &top).await);
        }
        self.open("userId", json!(owner.user), "sessions").await?;
        for id in &ids {
            let mut batches = match sessions.read(Read::new().id(id.clone())).await {
                Err(error) if error.is(code::NOT_FOUND) => continue,
                batches => batches?,
            };
            self.open("id", json!(id), "events").await?;
            let mut attached = Vec::new();
            while let Some(batch) = batches.try_next().await? {
                for line in Vec::from_iter(Line::all(&batch)) {
                    attached.extend(line.get::<UserAttachment>());
                    self.item(&line.shown(self.call.is_admin())).await?;
                }
            }
            self.next_array("attachments");
            for file in attached {
                self.attachment(&cx.narrow(&Scope::default().label(SESSION, id))?, file).await?;
            }
            self.close();
        }
        self.next_array("memories");
        for item in memories(&cx).await? {
            if !matches!(self.extent, Extent::Session(_)) || ids.contains(&item.session) {
                self.item(&serde_json::to_vec(&Remembered::from(item))?).await?;
            }
        }
        self.close();
        Ok(())
    }

    /// One is no larger than an upload, so it is held whole.
    async fn attachment(&mut self, cx: &Context, file: UserAttachment) -> Result<()> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < file.size {
            let rest = artifacts::Read::new(&file.location, file.size).offset(bytes.len() as u64);
            match cx.service::<Artifacts>().read(rest).await {
                Err(error) if error.is(code::NOT_FOUND) => return Ok(()),
                Ok(chunk) if chunk.bytes.is_empty() => break,
                chunk => bytes.extend_from_slice(&chunk?.bytes),
            }
        }
        let base64 = BASE64_STANDARD.encode(bytes);
        let file = json!({ "name": file.name, "mediaType": file.media_type, "base64": base64 });
        self.item(&serde_json::to_vec(&file)?).await
    }

    async fn collections(&mut self) -> Result<()> {
        let cx = self.call.as_tenant()?;
        let store = cx.service::<Passages>();
        for collection in if_there(cx.service::<Knowledge>().collections(()).await)? {
            self.open("name", json!(collection.name), "passages").await?;
            for document in store.documents(passages::Selection::new(&collection.name)).await? {
                let mut all = Vec::new();
                let ids = store
                    .ids(passages::Selection::new(&collection.name).sources(vec![document.source]))
                    .await?;
                for ids in ids.chunks(PASSAGES_AT_ONCE) {
                    all.extend(store.get(Lookup::new(&collection.name, ids)).await?);
                }
                all.sort_by_key(|passage| (passage.position, passage.page, passage.line));
                for passage in all {
                    self.item(&serde_json::to_vec(&Hit::from(passage))?).await?;
                }
            }
            self.close();
        }
        Ok(())
    }

    /// Begins an object with one field, and then an array.
    async fn open(&mut self, key: &str, value: Value, array: &str) -> Result<()> {
        self.item(format!("{{\"{key}\":{value},\"{array}\":[").as_bytes()).await?;
        self.is_first = true;
        Ok(())
    }

    fn next_array(&mut self, key: &str) {
        self.pending.extend(format!("],\"{key}\":[").bytes());
        self.is_first = true;
    }

    fn close(&mut self) {
        self.pending.extend(b"]}");
        self.is_first = false;
    }

    async fn item(&mut self, json: &[u8]) -> Result<()> {
        if !std::mem::take(&mut self.is_first) {
            self.pending.extend(b",\n");
        }
        self.pending.extend(json);
        if self.pending.len() >= CHUNK_BYTES {
            self.chunks.send(Ok(std::mem::take(&mut self.pending))).await?;
        }
        Ok(())
    }
}
