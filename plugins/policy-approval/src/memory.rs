//! The allow rules that the person's answers added.

use futures::lock::Mutex;
use harness_sdk::prelude::*;
use harness_seams::child::ancestors;
use harness_seams::rules::{Remember, Remembered, RulesProvider};
use harness_seams::scope::{ScopeExt, WORLD};
use harness_seams::session::{EventData, Session};

use crate::rule::Rule;
use crate::saved::Saved;

/// `rules/allowed`: all that the session has allowed so far. The log is its only store, so it
/// survives a resume and a swap of this plugin.
#[derive(Serialize, Deserialize)]
struct Allowed {
    /// They lapse if the session goes on in another.
    workspace: String,
    /// The machine that the workspace is on, unless it is this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    world: Option<String>,
    rules: Vec<String>,
}

impl EventData for Allowed {
    const TYPE: &'static str = "rules/allowed";
}

#[derive(Default)]
pub struct Memory {
    /// Two answers at once must not each extend the same old list.
    logging: Mutex<()>,
}

#[async_trait]
impl RulesProvider for Memory {
    async fn remember(&self, cx: Context, request: Remember) -> Result<Remembered> {
        let parsed = request.rules.iter().map(|rule| Ok(Rule::parse(rule)?.to_string()));
        let added: Vec<String> = parsed.collect::<Result<_>>()?;
        if request.always {
            let saved = Saved::of(&cx, &cx.scope())?;
            let place = saved.path.display().to_string();
            cx.blocking(move || saved.add(&added)).await?;
            return Ok(Remembered::new().place(place));
        }
        let _turn = self.logging.lock().await;
        let cx = keeper(&cx)?;
        let mut rules = of_session(&cx).await?;
        rules.retain(|rule| !added.contains(rule));
        rules.extend(added);
        let scope = cx.scope();
        let (workspace, world) = (scope.workspace()?.into(), scope.labels.get(WORLD).cloned());
        cx.service::<Session>().log(&Allowed { workspace, world, rules }).await?;
        Ok(Remembered::new())
    }
}

/// To the person, a session and its children in one workspace are one session.
fn keeper(cx: &Context) -> Result<Context> {
    let scope = cx.scope();
    let top =
        ancestors(&scope).into_iter().find(|it| scope.workspace().ok() == Some(&it.workspace));
    top.map_or_else(|| Ok(cx.clone()), |top| cx.narrow(&top.scope()))
}

async fn of_session(cx: &Context) -> Result<Vec<String>> {
    let latest = keeper(cx)?.service::<Session>().latest_of::<Allowed>().await?.map(|(_, it)| it);
    let scope = cx.scope();
    let is_here = |allowed: &Allowed| {
        scope.workspace().is_ok_and(|here| here == allowed.workspace)
            && scope.labels.get(WORLD) == allowed.world.as_ref()
    };
    Ok(latest.filter(is_here).map(|allowed| allowed.rules).unwrap_or_default())
}

/// Read afresh each time that a call would ask, so an edit counts at once. These only allow, so to
/// leave out what can't be read is safe.
pub async fn recall(cx: &Context) -> Vec<Rule> {
    let session = of_session(cx).await.unwrap_or_default();
    let saved = Saved::of(cx, &cx.scope()).map_or(Ok(Vec::new()), |saved| saved.rules());
    let saved = saved.unwrap_or_else(|error| {
        let place = error.place.as_deref().unwrap_or_default();
        tracing::warn!("saved rules are ignored until {place} is mended: {}", error.message);
        Vec::new()
    });
    session.iter().filter_map(|rule| Rule::parse(rule).ok()).chain(saved).collect()
}
