//! Warms servers up as files are read, and tells the model of the errors that its edits cause.

use std::collections::BTreeMap;
use std::sync::Once;

use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::agent::{PreStep, Step, TurnStopping};
use harness_seams::claim::Kind;
use harness_seams::inbox::{self, Inbox, Letter};
use harness_seams::message::Message;
use harness_seams::scope::{PERMITS, SESSION, ScopeExt};
use harness_seams::tools::{Effect, Execute, Finished, Output, PostExecute, Status, ToolUse};
use parking_lot::Mutex;

use crate::desk::Edits;
use crate::pool::Pool;
use crate::problems::{self, Problems};
use crate::watch::{HEAD_START, Watch};
use crate::{text, tool};

const MAX_REPORTED: usize = 10;
/// Inside the listeners that narrow a call's scope, and those that may skip the call.
const INNER: i32 = 1000;
const BEFORE_INBOX: i32 = -5000;

struct Hooks {
    pool: Arc<Pool>,
    /// By session, and the first kind of server for the language.
    watches: Mutex<BTreeMap<(String, String), Arc<Watch>>>,
    reporting: Once,
}

pub fn listen(cx: &Context, pool: &Arc<Pool>) -> Result<()> {
    let (watches, reporting) = (Mutex::default(), Once::new());
    let hooks = Arc::new(Hooks { pool: pool.clone(), watches, reporting });
    cx.wrap(INNER, move |cx, call, next| hooks.clone().execute(cx, call, next)).map(drop)
}

impl Hooks {
    /// Until a tool is called no server runs, so there is nothing to tell it or to report.
    fn listen_for_steps(self: &Arc<Self>) -> Result<()> {
        let (cx, steps, stops) = (&self.pool.cx, self.clone(), self.clone());
        cx.wrap(0, move |cx, step, next| steps.clone().before_step(cx, step, next))?;
        cx.answer::<TurnStopping, _>(BEFORE_INBOX, move |cx, _| stops.clone().before_stop(cx))?;
        Ok(())
    }

    async fn execute(
        self: Arc<Self>,
        cx: Context,
        call: ToolUse,
        next: Next<Execute>,
    ) -> Result<Output> {
        // It fails only while the plugin unloads.
        self.reporting.call_once(|| drop(self.listen_for_steps()));
        let wanted = if call.effect == Effect::Read { Kind::Read } else { Kind::Write };
        let is_followed =
            matches!(call.effect, Effect::Read | Effect::Edit) && call.name != tool::NAME;
        let paths = if is_followed { self.sources(&cx, &call, wanted) } else { Vec::new() };
        if call.effect == Effect::Read {
            let output = next.run(&call).await?;
            for path in paths.into_iter().filter(|_| output.status == Status::Ok) {
                self.pool.cx.spawn(warm_up(self.pool.clone(), self.detach(&cx)?, path));
            }
            return Ok(output);
        }
        let mut edits = Edits::new();
        for path in paths {
            match text::read(&cx, &path).await {
                Ok(text) => drop(edits.insert(path, Some(text))),
                Err(error) if error.is(code::NOT_FOUND) => drop(edits.insert(path, None)),
                Err(_) => {}
            }
        }
        let output = next.run(&call).await;
        if edits.is_empty() || edits.len() < call.claims.len() {
            self.pool.files_may_have_changed();
        }
        let mut output = output?;
        if output.status == Status::Ok
            && !edits.is_empty()
            && let Ok(Some(errors)) = self.check(&cx, edits).await
        {
            output.text = format!("{}\n\nNew errors:\n{errors}", output.text.trim_end());
        }
        Ok(output)
    }

    /// The call's files in the workspace that a server may take.
    fn sources(&self, cx: &Context, call: &ToolUse, kind: Kind) -> Vec<String> {
        let claims = call.claims.iter().filter(|claim| claim.kind == kind && !claim.beyond);
        let paths = claims.map(|claim| &claim.target).filter(|_| self.pool.config.diagnostics);
        let mut paths =
            Vec::from_iter(paths.filter(|it| self.pool.kinds_for(it).next().is_some()).cloned());
        if !paths.is_empty() {
            let scope = cx.scope();
            let (Ok(place), Ok(workspace)) = (self.pool.place(&scope), scope.workspace()) else {
                return Vec::new();
            };
            paths.retain(|path| {
                text::is_within(path, workspace) && self.pool.has_hope(&place, path)
            });
        }
        paths
    }

    /// A context with the call's scope that is not cancelled with it.
    fn detach(&self, cx: &Context) -> Result<Context> {
        let mut scope = Scope::clone(&cx.scope());
        scope.labels.remove(PERMITS);
        self.pool.cx.narrow(&scope)
    }

    async fn check(&self, cx: &Context, edits: Edits) -> Result<Option<String>> {
        let (own, session) = (self.detach(cx)?, cx.scope().session()?.to_owned());
        let mut touched = BTreeMap::new();
        for (path, before) in edits {
            let Some(name) = self.pool.kinds_for(&path).next().map(|it| it.name.clone()) else {
                continue;
            };
            let mut watches = self.watches.lock();
            let entry = watches.entry((session.clone(), name.clone()));
            let watch = entry.or_insert_with(|| Arc::new(Watch::new(own.clone())));
            watch.add(own.clone(), path, before);
            touched.insert(name, watch.clone());
        }
        Ok(self.report(cx, touched.into_values().collect()).await)
    }

    async fn report(&self, cx: &Context, watches: Vec<Arc<Watch>>) -> Option<String> {
        let mut errors = Problems::new();
        for report in join_all(watches.iter().map(|watch| watch.report(cx, &self.pool))).await {
            problems::add(&mut errors, report);
        }
        let list = problems::list(&errors, cx.scope().workspace().ok()?, MAX_REPORTED);
        Some(list).filter(|list| !list.is_empty())
    }

    async fn before_step(
        self: Arc<Self>,
        cx: Context,
        mut step: Step,
        next: Next<PreStep>,
    ) -> Result<Step> {
        if step.step == 1 {
            // The user, or a rewind, may have changed anything since the last turn.
            self.pool.files_may_have_changed();
            self.watches.lock().retain(|_, watch| !watch.is_over());
        }
        step.messages.extend(self.late_news(&cx).await);
        next.run(&step).await
    }

    /// A letter gets the extra step in a way that a replay can repeat.
    async fn before_stop(self: Arc<Self>, cx: Context) -> Result<Option<Message>> {
        let Some(news) = self.late_news(&cx).await else { return Ok(None) };
        let letter = Letter::new(inbox::Kind::News, news.clone());
        Ok(cx.service::<Inbox>().send(letter).await.is_err().then_some(news))
    }

    async fn late_news(&self, cx: &Context) -> Option<Message> {
        let watches = {
            let all = self.watches.lock();
            let mut news = all.iter().filter(|(_, watch)| watch.has_news()).peekable();
            news.peek()?;
            let session = cx.label(SESSION)?;
            Vec::from_iter(news.filter(|(key, _)| key.0 == session).map(|(_, it)| it.clone()))
        };
        let errors = self.report(cx, watches).await?;
        // They quote the files, so they are masked and inspected as a result is.
        let call = ToolUse::new("", tool::NAME, json!({})).effect(Effect::Read);
        let finished = Finished::new(call, format!("New errors since your edits:\n{errors}"));
        let output = cx.waterfall::<PostExecute, _>(&finished, async |_, it| Ok(it.output));
        Some(Message::user(output.await.ok()?.text).source(cx.row()))
    }
}

/// An open file is also one whose errors are reported when another file's edit causes them.
async fn warm_up(pool: Arc<Pool>, cx: Context, path: String) -> Result<()> {
    let warming = async {
        if pool.place(&cx.scope())?.servers().is_empty() {
            cx.sleep(HEAD_START).await;
        }
        let server = pool.server(&cx, &path, None).await?;
        server.link.until_loaded().await?;
        let mut desk = server.desk.lock().await;
        desk.open(&server, &path, text::read(&cx, &path).await?);
        desk.look_around(&server, pool.epoch(), &Edits::new()).await;
        // So that the first edit finds the work done.
        desk.diagnose(&server, pool.config.timeout()).await
    };
    if let Err(error) = warming.await {
        tracing::debug!("no language server has {path}: {error}");
    }
    Ok(())
}
