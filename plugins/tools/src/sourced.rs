//! The tools that sources find. What is unchanged since the last snapshot is not read again.

mod names;
mod parse;

use std::collections::HashMap;
use std::sync::Weak;

use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_sdk::{BlobId, Listed};
use harness_seams::tools::{Offered, Sources, Toolset};
use parking_lot::Mutex;

use crate::config::Config;
use crate::recent::Recent;
use crate::tool::{Namespace, Run, Tool};
use names::Named;
use parse::Parsed;

/// A source's row, and one of its sets.
type Given = (String, Toolset);

#[derive(Default)]
pub struct Sourced {
    settled: Recent<Key, Vec<Settled>>,
    /// Kept alive by `settled`, so that one server's change does not have the others read again.
    parsed: Mutex<HashMap<BlobId, Weak<Vec<Parsed>>>>,
}

/// All that names depend on.
#[derive(PartialEq)]
struct Key {
    reserved: Vec<String>,
    sets: Vec<([String; 3], BlobId)>,
}

/// One set's tools, with their names.
struct Settled {
    tools: Vec<Arc<Tool>>,
    _parsed: Arc<Vec<Parsed>>,
}

impl Sourced {
    /// By namespace and name. None has one of the `reserved` names.
    pub async fn read(
        &self,
        cx: &Context,
        config: &Config,
        reserved: &[&str],
    ) -> Result<Vec<(Arc<Tool>, Run)>> {
        let sets = ask(cx).await?;
        if sets.is_empty() {
            return Ok(Vec::new());
        }
        let identify = |(row, set): &Given| {
            ([row, &set.namespace, &set.summary].map(String::clone), set.tools.id())
        };
        let key = Key {
            reserved: reserved.iter().map(|&name| name.into()).collect(),
            sets: sets.iter().map(identify).collect(),
        };
        let settled = self.settled.get_or_make(key, || self.settle(cx, config, &sets, reserved));
        let tools = settled.iter().zip(&sets).flat_map(|(settled, (_, set))| {
            settled.tools.iter().map(|tool| (tool.clone(), set.run.clone()))
        });
        Ok(tools.collect())
    }

    fn settle(
        &self,
        cx: &Context,
        config: &Config,
        sets: &[Given],
        reserved: &[&str],
    ) -> Vec<Settled> {
        let parsed: Vec<_> = sets.iter().map(|(_, set)| self.parse(set)).collect();
        let own_names = sets.iter().zip(&parsed).map(|((_, set), tools)| {
            (
                set.namespace.as_str(),
                tools.iter().map(|it| it.described.own_name.as_str()).collect(),
            )
        });
        let named = names::settle(&Vec::from_iter(own_names), &reserved.iter().copied().collect());
        let mut settled = Vec::new();
        for (((row, set), parsed), (prefix, names)) in sets.iter().zip(parsed).zip(named) {
            let (row, name, summary) = (row.clone(), set.namespace.clone(), set.summary.clone());
            let namespace = Arc::new(Namespace { row, name, prefix, summary });
            let tools = std::iter::zip(parsed.iter(), names)
                .map(|(parsed, named)| config.apply(cx.row(), tool(&namespace, parsed, named)));
            settled.push(Settled { tools: tools.map(Arc::new).collect(), _parsed: parsed });
        }
        settled
    }

    fn parse(&self, set: &Toolset) -> Arc<Vec<Parsed>> {
        let known = self.parsed.lock().get(&set.tools.id()).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let parsed = Arc::new(parse::all(set));
            let mut all = self.parsed.lock();
            all.retain(|_, parsed| parsed.strong_count() > 0);
            all.insert(set.tools.id(), Arc::downgrade(&parsed));
            parsed
        })
    }
}

/// All at once, and with no limit here: each source bounds its own wait.
async fn ask(cx: &Context) -> Result<Vec<Given>> {
    let sources = cx.list::<Sources>().await?;
    let asking = join_all(sources.iter().map(|source| source.item.call(cx, &())));
    let mut sets = Vec::new();
    for (Listed { row, .. }, answer) in sources.iter().zip(cx.unless_cancelled(asking).await?) {
        match answer {
            Ok(given) => sets.extend(given.into_iter().map(|set| (row.clone(), set))),
            Err(_) if cx.is_cancelled() => return Err(Error::cancelled()),
            Err(error) => {
                tracing::warn!("the tools that row `{row}` finds are left out: {}", error.message);
            }
        }
    }
    sets.sort_by(|one, other| (&one.1.namespace, &one.0).cmp(&(&other.1.namespace, &other.0)));
    Ok(sets)
}

fn tool(namespace: &Arc<Namespace>, parsed: &Parsed, named: Named) -> Tool {
    let offered = Offered::new(named.name).full_name(named.full_name);
    let offered = offered.effect(parsed.effect).always_asks(parsed.always_asks);
    let Namespace { name, prefix, .. } = &**namespace;
    let respelt = (name != prefix)
        .then(|| format!("its origin, `{name:.200}`, is spelt `{prefix}` in full names"));
    Tool {
        contested_name: named.contested,
        deferral: parsed.deferral,
        timeout_s: parsed.timeout_s,
        withheld: parsed.withheld.clone(),
        notes: named.notes.into_iter().chain(respelt).chain(parsed.notes.iter().cloned()).collect(),
        ..Tool::new(namespace.clone(), offered, parsed.described.clone())
    }
}
