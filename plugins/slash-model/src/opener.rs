//! As a conversation takes up a session: carries the choice over, or sets a first provider up.

use harness_accounts::WANTS;
use harness_sdk::prelude::*;
use harness_seams::llm::{Llm, Pick};
use harness_seams::questions::is_attended;
use harness_seams::scope::SESSION;
use harness_seams::session::Session;
use harness_seams::slash::{Opening, Reply};

use crate::catalog::Catalog;
use crate::{effort, model, name, setup};

const NO_MODEL: &str = "No model is set up yet. /setup does that.";

pub async fn open(cx: Context, catalog: Arc<Catalog>, opening: Opening) -> Result<Reply> {
    if let Some(previous) = &opening.previous {
        carry_over(&cx, previous).await?;
    }
    let Err(error) = cx.service::<Llm>().route(()).await else { return Ok(Reply::new()) };
    let Some(wanted) = error.details[WANTS].as_str() else { return Ok(Reply::new()) };
    if !is_attended(&cx).await? {
        return Ok(Reply::new());
    } else if opening.previous.is_some() {
        return Ok(NO_MODEL.into());
    } else if wanted == "model" {
        let said = model::change(cx, catalog, String::new(), false).await?;
        return Ok(if said.is_empty() {
            "No model is chosen yet. /model does that.".into()
        } else {
            said.into()
        });
    }
    let provider = error.details["provider"].as_str().unwrap_or_default();
    Ok(setup::walk(&cx, &catalog, provider).await?.unwrap_or_else(|| {
        format!(
            "{NO_MODEL}\nOr start again with a key such as ANTHROPIC_API_KEY in the environment."
        )
        .into()
    }))
}

/// A session that has a history keeps its own.
async fn carry_over(cx: &Context, previous: &str) -> Result<()> {
    if !cx.service::<Session>().outline(()).await?.is_empty() {
        return Ok(());
    }
    let earlier = cx.narrow(&Scope::default().label(SESSION, previous))?;
    let Ok(had) = earlier.service::<Llm>().route(()).await else { return Ok(()) };
    let llm = cx.service::<Llm>();
    let has = llm.route(()).await.ok();
    let mut pick = Pick::new();
    if has.as_ref().map(name) != Some(name(&had)) {
        pick = pick.provider(&had.provider).model(&had.model);
    }
    if has.as_ref().map(effort::level) != Some(effort::level(&had)) {
        pick = pick.effort(effort::level(&had));
    }
    if pick == Pick::new() { Ok(()) } else { llm.choose(pick).await.map(drop) }
}
