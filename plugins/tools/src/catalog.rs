//! The registered tools, and which of them one scope may see.

use futures::FutureExt;
use futures::future::join_all;
use harness_sdk::Listed;
use harness_sdk::prelude::*;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{Catalog, Filters, Offered, ToolEntry};

use crate::{Config, limit, requires};

pub struct Registered {
    pub row: String,
    pub tool: ToolEntry,
    /// Why it is not visible.
    pub hidden: Option<String>,
}

pub async fn read(cx: &Context, config: &Config) -> Result<Vec<Registered>> {
    let listed = cx.list::<Catalog>().await?;
    check_names(&listed)?;
    let tools: Vec<&ToolEntry> = listed.iter().map(|listed| &listed.item).collect();
    let scope = cx.scope();
    let by_name = |tool: &&ToolEntry| {
        let name = &tool.spec.name;
        if config.disabled.contains(name) {
            return Some(format!("`{}.disabled` names it", cx.row()));
        }
        (!is_granted(&scope, name)).then(|| "this scope is not granted it".into())
    };
    let mut hidden: Vec<Option<String>> = tools.iter().map(by_name).collect();
    ask_predicates(cx, config, &tools, &mut hidden).await?;
    requires::propagate(&tools, &mut hidden);
    let judged = listed.into_iter().zip(hidden);
    Ok(judged
        .map(|(Listed { row, item: tool, .. }, hidden)| Registered { row, tool, hidden })
        .collect())
}

pub fn is_granted(scope: &Scope, tool: &str) -> bool {
    scope.grants.get(TOOLS).is_none_or(|granted| granted.iter().any(|name| name == tool))
}

pub fn offer(tool: &ToolEntry) -> Offered {
    Offered::new(&tool.spec.name).effect(tool.effect).subject(&tool.subject)
}

/// All at once, so that those which hang cost one time limit between them.
async fn ask_predicates(
    cx: &Context,
    config: &Config,
    tools: &[&ToolEntry],
    hidden: &mut [Option<String>],
) -> Result<()> {
    let (filters, limit) = (cx.list::<Filters>().await?, config.check_timeout());
    let mut asked = Vec::new();
    for (at, tool) in tools.iter().enumerate().filter(|(at, _)| hidden[*at].is_none()) {
        if let Some(hide) = tool.hide.clone() {
            let answer = limit::within(cx, limit, |cx| async move { hide.call(&cx, &()).await });
            asked.push(answer.map(move |answer| (at, None, answer.flatten())).boxed());
        }
        for filter in filters.iter().map(|listed| &listed.item) {
            let (hide, tool) = (filter.hide.clone(), offer(tool));
            let answer = limit::within(cx, limit, |cx| async move { hide.call(&cx, &tool).await });
            asked
                .push(answer.map(move |answer| (at, Some(&filter.name), answer.flatten())).boxed());
        }
    }
    for (at, filter, answer) in join_all(asked).await {
        let who = filter.map_or("its own predicate".into(), |name| format!("the filter `{name}`"));
        let reason = match answer {
            Ok(reason) => reason.map(|reason| format!("{who} hides it: {reason}")),
            Err(_) if cx.is_cancelled() => return Err(Error::cancelled()),
            Err(error) => {
                let reason = format!("{who} failed: {}", error.message);
                tracing::warn!("the tool `{}` is hidden, since {reason}", tools[at].spec.name);
                Some(reason)
            }
        };
        hidden[at] = hidden[at].take().or(reason);
    }
    Ok(())
}

fn check_names(tools: &[Listed<ToolEntry>]) -> Result<()> {
    let mut rows = std::collections::HashMap::new();
    for Listed { row, item, .. } in tools {
        let name = &item.spec.name;
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_legal) {
            return Err(Error::config(format!(
                "row `{row}` adds a tool named {name:?}, which models refuse"
            ))
            .remedy("name it with 1 to 64 letters, digits, `_` and `-`"));
        }
        if let Some(first) = rows.insert(name, row) {
            return Err(Error::config(format!(
                "rows `{first}` and `{row}` both add a tool `{name}`"
            ))
            .remedy("disable one of them"));
        }
    }
    Ok(())
}
