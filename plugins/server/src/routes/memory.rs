//! A user's memory.

use harness_sdk::prelude::*;
use harness_seams::memory::{Item, Memory, Note, Query, Selection};

use crate::call::Call;
use crate::fault::absent;
use crate::route::{Done, Items, done};

const MOST_RECALLED: usize = 20;

/// One thing that is remembered.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Memory")]
pub struct Remembered {
    id: String,
    kind: String,
    text: String,
    importance: f64,
    pinned: bool,
    /// The session that it was drawn from.
    session_id: Option<String>,
    entities: Vec<String>,
    /// What it superseded, newest first.
    replaced: Vec<String>,
    /// In RFC 3339 form.
    updated: String,
    /// In a search: higher is better.
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
}

impl From<Item> for Remembered {
    fn from(item: Item) -> Self {
        let Item {
            id, kind, text, importance, pinned, session, entities, replaced, updated, ..
        } = item;
        let updated =
            format!("{:.0}", jiff::Timestamp::from_millisecond(updated as i64).unwrap_or_default());
        let session_id = Some(session).filter(|it| !it.is_empty());
        Self {
            id,
            kind: kind.name().into(),
            text,
            importance,
            pinned,
            session_id,
            entities,
            replaced,
            updated,
            score: None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// With it, those that would be recalled for this text, best first. Without, all, newest first.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Save {
    /// One fact, in at most 2,000 bytes.
    text: String,
    /// Default: `fact`.
    #[schemars(with = "Option<String>", extend("enum" = ["fact", "preference", "skill", "gotcha", "persona", null]))]
    kind: Option<harness_seams::memory::Kind>,
    /// Default: 0.5.
    #[schemars(range(min = 0, max = 1))]
    importance: Option<f64>,
    /// Every session is given it.
    pinned: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    id: String,
}

pub async fn list(call: Call, Search { query }: Search) -> Result<Items<Remembered>> {
    let memory = call.as_user()?.service::<Memory>();
    let Some(query) = query else {
        return Ok(memory
            .list(Selection::new().all_workspaces(true))
            .await?
            .into_iter()
            .map(Into::into)
            .collect());
    };
    let found = memory.search(Query::new(query, MOST_RECALLED)).await?;
    Ok(found.into_iter().map(|it| Remembered { score: Some(it.score), ..it.item.into() }).collect())
}

pub async fn save(call: Call, Save { text, kind, importance, pinned }: Save) -> Result<Remembered> {
    let note = Note::new(text).kind(kind).importance(importance).pinned(pinned);
    Ok(call.as_user()?.service::<Memory>().save(note).await?.item.into())
}

pub async fn forget(call: Call, Named { id }: Named) -> Result<Done> {
    let selection = Selection::new().ids(vec![id.clone()]).all_workspaces(true);
    let forgotten = call.as_user()?.service::<Memory>().forget(selection).await;
    forgotten
        .map(done)
        .map_err(|error| if error.is(code::NOT_FOUND) { absent("memory", &id) } else { error })
}
