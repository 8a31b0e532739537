//! Decides which tools leave the request, and adds the three by which the model finds them.

mod discovery;
mod guide;
mod index;
pub mod invoke;

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::message::estimate_tokens;
use harness_seams::tools::{AlwaysAsked, Deferral, Offered};
use xxhash_rust::xxh3::Xxh3;

use crate::catalog::{self, Registered};
use crate::config::Config;
use crate::limit;
use crate::recent::Recent;
use crate::tool::Tool;
use index::Index;

pub use harness_seams::tools::DISCOVERY as NAMES;
pub const SEARCH: &str = NAMES[0];
pub const INSPECT: &str = NAMES[1];
pub const INVOKE: &str = NAMES[2];

/// How many searches a session is expected to make.
const SEARCHES: u64 = 2;
/// What a search's own step is taken to cost, its schemas aside.
const STEP_TOKENS: u64 = 1000;
/// Some providers refuse a request with over 128 tools.
const MANY: usize = 100;

/// Whether a visible tool is in the request, and why.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Inline,
    /// Every call needs approval, so the model must call it by its own name.
    Direct,
    /// Deferring the `auto` tools would not pay.
    Cheap(Balance),
    /// It would be deferred, but could not be found.
    Unsearchable,
    /// With the reckoning, if it is an `auto` tool.
    Deferred(Option<Balance>),
}

/// In tokens a request, for all the `auto` tools together.
#[derive(Clone, Copy, PartialEq)]
pub struct Balance {
    saving: u64,
    cost: u64,
}

/// Deferred tools, and what is worked out once for them.
pub struct Shelf {
    tools: Vec<Arc<Tool>>,
    guide: String,
    index: OnceLock<Index>,
}

#[derive(Default)]
pub struct Shelves {
    recent: Recent<u64, Shelf>,
    has_warned: AtomicBool,
}

impl Shelves {
    /// Places each tool, and gives what the prompt is to say.
    pub async fn defer(
        &self,
        cx: &Context,
        config: &Config,
        tools: &mut Vec<Registered>,
    ) -> Result<String> {
        if !tools.iter().any(may_leave) {
            return Ok(String::new());
        }
        keep_those_that_ask(cx, config, tools).await?;
        let is_direct = |each: &&Registered| each.placement == Placement::Direct;
        let direct = tools.iter().filter(|each| each.hidden.is_none()).filter(is_direct).count();
        if direct > MANY && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "{direct} tools are in every request, since an `ask` rule or `always_ask` names \
                 them; a server's tools ask without one, and can then be deferred"
            );
        }
        let balance = self.weigh(tools);
        for each in tools.iter_mut().filter(|each| may_leave(each)) {
            each.placement = match each.tool.deferral {
                Deferral::Always => Placement::Deferred(None),
                _ if balance.saving > balance.cost => Placement::Deferred(Some(balance)),
                _ => Placement::Cheap(balance),
            };
        }
        if !tools.iter().any(Registered::is_deferred) {
            return Ok(String::new());
        }
        let shelf = self.shelve(tools.iter().filter(|each| each.is_deferred()));
        if add_discovery(cx, config, &shelf, tools).await? {
            return Ok(shelf.guide.clone());
        }
        for each in tools.iter_mut().filter(|each| each.is_deferred()) {
            each.placement = Placement::Unsearchable;
        }
        Ok(String::new())
    }

    /// Depends on nothing but the tools, so the same tools always give the same request.
    fn weigh(&self, tools: &[Registered]) -> Balance {
        let leaving = || tools.iter().filter(|each| may_leave(each));
        let auto = leaving().filter(|each| each.tool.deferral == Deferral::Auto);
        let sizes = Vec::from_iter(auto.map(|each| each.tool.described.measure().tokens));
        let (count, saving) = (sizes.len() as u64, sizes.iter().sum::<u64>());
        let is_paid_for = leaving().any(|each| each.tool.deferral == Deferral::Always);
        let fixed = if is_paid_for { 0 } else { discovery::tokens() };
        let guide = estimate_tokens(&self.shelve(leaving()).guide);
        let read = count.min(SEARCHES * discovery::WITH_SCHEMAS as u64);
        let discovery = SEARCHES * STEP_TOKENS + saving * read / count.max(1);
        Balance { saving, cost: fixed + guide + discovery }
    }

    fn shelve<'a>(&self, tools: impl Iterator<Item = &'a Registered> + Clone) -> Arc<Shelf> {
        let mut key = Xxh3::new();
        for Registered { tool, .. } in tools.clone() {
            (tool.name(), &tool.offered.full_name, tool.described.measure().hash).hash(&mut key);
            (&tool.namespace.name, &tool.namespace.summary).hash(&mut key);
        }
        self.recent.get_or_make(key.finish(), || {
            let tools = Vec::from_iter(tools.map(|each| each.tool.clone()));
            Shelf { guide: guide::for_prompt(&tools), tools, index: OnceLock::new() }
        })
    }
}

fn may_leave(each: &Registered) -> bool {
    each.hidden.is_none()
        && each.tool.deferral != Deferral::Never
        && each.placement != Placement::Direct
}

/// A policy that can't say which tools it always asks about is taken to mean all.
async fn keep_those_that_ask(
    cx: &Context,
    config: &Config,
    tools: &mut [Registered],
) -> Result<()> {
    let policies = cx.list::<AlwaysAsked>().await?;
    let asking = policies.iter().map(|policy| {
        let visible = tools.iter().filter(|each| each.hidden.is_none());
        let offered: Vec<Offered> = visible.map(|each| each.tool.offered.clone()).collect();
        let policy = policy.item.clone();
        let work = |cx| async move { policy.call(&cx, &offered).await };
        limit::within(cx, config.check_timeout(), work)
    });
    let answers = join_all(asking).await;
    let (mut named, mut is_all) = (HashSet::new(), false);
    for (policy, answer) in policies.iter().zip(answers) {
        match answer.flatten() {
            Ok(names) => named.extend(names),
            Err(_) if cx.is_cancelled() => return Err(Error::cancelled()),
            Err(error) => {
                let (row, cause) = (&policy.row, &error.message);
                tracing::warn!("no tool is deferred: `{row}` could not say which ask: {cause}");
                is_all = true;
            }
        }
    }
    for each in tools {
        if is_all || each.tool.names().any(|name| named.contains(name)) {
            each.placement = Placement::Direct;
        }
    }
    Ok(())
}

/// Whether the model has all three. They come and go together.
async fn add_discovery(
    cx: &Context,
    config: &Config,
    shelf: &Arc<Shelf>,
    tools: &mut Vec<Registered>,
) -> Result<bool> {
    if tools.iter().any(|each| NAMES.contains(&each.tool.name())) {
        return Ok(false);
    }
    let inline = tools.iter().filter(|each| each.hidden.is_none() && !each.is_deferred());
    let inline = inline.map(|each| each.tool.clone()).collect();
    let mut three = discovery::tools(cx, shelf.clone(), inline)
        .map(|(tool, run)| Registered::new((Arc::new(config.apply(cx.row(), tool)), run)));
    catalog::ask_predicates(cx, config, &mut three).await?;
    let lost = three.iter().find(|each| each.hidden.is_some()).map(|each| each.tool.clone());
    if let Some(lost) = &lost {
        for each in &mut three {
            each.hidden.get_or_insert(format!("it requires `{}`, which is hidden", lost.name()));
        }
    }
    tools.extend(three);
    Ok(lost.is_none())
}

impl Placement {
    /// For `tools explain`.
    pub fn note(self, deferral: Deferral) -> Option<String> {
        let reckoning = |Balance { saving, cost }| {
            format!("the `auto` tools take {saving} tokens a request, and deferring them {cost}")
        };
        let kept = |why: &str| Some(format!("it is not deferred: {why}"));
        match self {
            Self::Deferred(None) => Some("it is deferred: its deferral is `always`".into()),
            Self::Deferred(Some(balance)) => {
                Some(format!("it is deferred: {}", reckoning(balance)))
            }
            Self::Cheap(balance) => kept(&reckoning(balance)),
            Self::Unsearchable => kept(&format!(
                "`{SEARCH}`, `{INSPECT}` or `{INVOKE}` is hidden, or is another row's tool"
            )),
            Self::Direct if deferral != Deferral::Never => kept("every call needs approval"),
            Self::Direct | Self::Inline => None,
        }
    }
}
