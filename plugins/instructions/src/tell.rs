//! Adds a message for whatever the history lacks. Nothing is taken back, so the epoch goes on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use futures::future::join;
use harness_guidance::{Telling, Told};
use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, Outcome, PreStep, Step, Turn};
use harness_seams::message::Message;
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::tools::{Decision, PreExecute, ToolUse, Verdict};
use parking_lot::Mutex;

use crate::places::Place;
use crate::{Guide, load, touched};

const SOURCE: &str = "instructions";
const WITHDRAWN: &str = "There are none any more.";
const MOST_SESSIONS: usize = 64;

/// By session. It is only a cache: the history has what counts.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Progress>>);

struct Progress {
    told: Told,
    is_running: bool,
    /// The real paths of the files that always apply.
    standing: HashSet<String>,
    /// The folders that calls have touched since the last step.
    touched: BTreeSet<PathBuf>,
    /// Those looked in during this turn.
    checked: HashSet<PathBuf>,
}

impl Default for Progress {
    fn default() -> Self {
        let (standing, touched, checked) = Default::default();
        Self { told: Told::new(SOURCE), is_running: true, standing, touched, checked }
    }
}

pub async fn turn(
    guide: Arc<Guide>,
    cx: Context,
    turn: Turn,
    next: Next<AgentTurn>,
) -> Result<Outcome> {
    let outcome = next.run(&turn).await;
    let (scope, mut turns) = (cx.scope(), guide.turns.0.lock());
    if let Some(progress) = scope.session().ok().and_then(|id| turns.get_mut(id)) {
        progress.is_running = false;
    }
    if turns.len() > MOST_SESSIONS {
        turns.retain(|_, progress| progress.is_running);
    }
    outcome
}

pub async fn call(
    guide: Arc<Guide>,
    cx: Context,
    call: ToolUse,
    next: Next<PreExecute>,
) -> Result<Decision> {
    let decision = next.run(&call).await?;
    let scope = cx.scope();
    if decision.verdict != Verdict::Deny
        && let Ok(id) = scope.session()
        && let Some(progress) = guide.turns.0.lock().get_mut(id)
    {
        progress.touched.extend(touched::folders(&scope, &call));
    }
    Ok(decision)
}

pub async fn step(guide: Arc<Guide>, cx: Context, step: Step, next: Next<PreStep>) -> Result<Step> {
    let scope = cx.scope();
    let id = scope.session()?;
    let mut progress = guide.turns.0.lock().remove(id).unwrap_or_default();
    progress.is_running = true;
    let news = cx.unless_cancelled(progress.news(&guide, &cx, &scope, step.step == 1));
    let (news, step) = join(news, next.run(&step)).await;
    guide.turns.0.lock().insert(id.into(), progress);
    // A cancelled turn still logs its prompt.
    let (news, mut step) = (news.unwrap_or(Ok(Vec::new()))?, step?);
    step.messages.splice(..0, news);
    Ok(step)
}

impl Progress {
    async fn news(
        &mut self,
        guide: &Guide,
        cx: &Context,
        scope: &Scope,
        begins_turn: bool,
    ) -> Result<Vec<Message>> {
        let is_revised = self.told.follow(&cx.service::<Session>().history(()).await?);
        let workspace = Path::new(scope.workspace().unwrap_or_default());
        let mut folders = std::mem::take(&mut self.touched);
        let (mut messages, mut unaccounted) = (Vec::new(), BTreeSet::new());
        if begins_turn || is_revised {
            let loaded = load::standing(cx, &guide.config).await;
            guide.warner.warn(cx, &loaded.report).await;
            // Only a first version is pinned, so that old ones can't pile up.
            let news = loaded.tellings.iter().filter_map(|telling| {
                Some(self.told.news(telling)?.pinned(!self.told.knows(&telling.subject)))
            });
            messages.extend(news);
            unaccounted.extend(self.told.subjects().map(str::to_owned));
            account(&mut unaccounted, &loaded);
            let nested = unaccounted.iter().filter_map(|it| Place::of_subject(workspace, it));
            folders.extend(nested.map(|place| place.folder).filter(|it| it != workspace));
            self.standing = loaded.files;
            self.checked.clear();
        }
        folders.retain(|folder| self.checked.insert(folder.clone()));
        let places = folders.iter().map(|folder| Place::within(workspace, folder)).collect();
        let loaded = load::nested(cx, &guide.config, places, &self.standing).await;
        guide.warner.warn(cx, &loaded.report).await;
        for telling in &loaded.tellings {
            let shown = || format!("Read the instructions for {}", telling.subject);
            messages.extend(self.told.news(telling).map(|message| message.shown(shown())));
        }
        account(&mut unaccounted, &loaded);
        let gone =
            unaccounted.into_iter().map(|subject| Telling { subject, text: WITHDRAWN.into() });
        messages.extend(gone.filter_map(|telling| self.told.news(&telling)));
        Ok(messages)
    }
}

fn account(subjects: &mut BTreeSet<String>, loaded: &load::Loaded) {
    for subject in loaded.tellings.iter().map(|telling| &telling.subject).chain(&loaded.failed) {
        subjects.remove(subject);
    }
}
