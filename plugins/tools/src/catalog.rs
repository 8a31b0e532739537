//! The registered tools, and which of them one scope may see.

use futures::future::{join, join_all};
use harness_sdk::Listed;
use harness_sdk::prelude::*;
use harness_sdk::protocol::target;
use harness_seams::scope::PURPOSE;
use harness_seams::tools::{Catalog, Filters, Offered, ToolEntry, Want};

use crate::config::Config;
use crate::deferred::{self, Placement};
use crate::sourced::Sourced;
use crate::tool::{Run, Tool};
use crate::{limit, requires};

const MAX_WARNINGS: usize = 10;

pub struct Registered {
    pub tool: Arc<Tool>,
    pub run: Run,
    /// Why it is not visible.
    pub hidden: Option<String>,
    pub placement: Placement,
}

impl Registered {
    pub fn new((tool, run): (Arc<Tool>, Run)) -> Self {
        let placement =
            if tool.offered.always_asks { Placement::Direct } else { Placement::Inline };
        Self { hidden: tool.withheld.clone(), placement, tool, run }
    }

    /// A snapshot leaves this undone for deferred tools, so each use of one must ask `is_fit`.
    pub fn hide_if_unfit(&mut self) {
        if self.hidden.is_none() {
            self.hidden.clone_from(&self.tool.described.schema().fault);
        }
    }

    /// Reads its schema.
    pub fn is_offered(&self) -> bool {
        self.hidden.is_none() && self.tool.is_fit()
    }

    pub fn is_deferred(&self) -> bool {
        self.hidden.is_none() && matches!(self.placement, Placement::Deferred(_))
    }
}

pub async fn read(cx: &Context, config: &Config, sourced: &Sourced) -> Result<Vec<Registered>> {
    let listed = for_purpose(cx.list::<Catalog>().await?, &cx.label(PURPOSE).unwrap_or_default());
    check_names(&listed)?;
    let reserved = listed.iter().map(|listed| listed.item.spec.name.as_str());
    let reserved = Vec::from_iter(reserved.chain(deferred::NAMES));
    let found = sourced.read(cx, config, &reserved).await?;
    let native = listed.into_iter().map(|Listed { row, item, .. }| {
        let (tool, run) = Tool::native(&row, item);
        (Arc::new(config.apply(cx.row(), tool)), run)
    });
    let mut tools: Vec<Registered> = native.chain(found).map(Registered::new).collect();
    let scope = cx.scope();
    for each in tools.iter_mut().filter(|each| !each.tool.is_granted(&scope)) {
        each.hidden.get_or_insert_with(|| "this scope is not granted it".into());
    }
    for each in &mut tools {
        for want in &each.tool.wants {
            if each.hidden.is_none() && !is_met(cx, want).await? {
                each.hidden = Some(want.reason.clone());
            }
        }
    }
    ask_predicates(cx, config, &mut tools).await?;
    requires::propagate(&mut tools);
    Ok(tools)
}

fn for_purpose(mut tools: Vec<Listed<ToolEntry>>, purpose: &str) -> Vec<Listed<ToolEntry>> {
    tools.retain(|it| it.item.purpose.is_empty() || it.item.purpose == purpose);
    let special = tools.iter().filter(|it| !it.item.purpose.is_empty());
    let taken = Vec::from_iter(special.map(|it| it.item.spec.name.clone()));
    tools.retain(|it| !it.item.purpose.is_empty() || !taken.contains(&it.item.spec.name));
    tools
}

async fn is_met(cx: &Context, Want { service, list, item, .. }: &Want) -> Result<bool> {
    if !list.is_empty() {
        let mut items: Stream<Value> = cx.call(target::LIST, list, &()).await?;
        while let Some(listed) = items.try_next().await? {
            if item.is_null() || listed["item"] == *item {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    cx.is_provided(service).await
}

/// The services come first, so that a tool's plugin need not load to say that they hold nothing.
async fn own_reason(cx: Context, tool: Arc<Tool>) -> Result<Option<String>> {
    for Want { reason, service, method, .. } in &tool.wants {
        if !method.is_empty() && cx.call::<_, Vec<Value>>(service, method, &()).await?.is_empty() {
            return Ok(Some(reason.clone()));
        }
    }
    let Some(hide) = &tool.hide else { return Ok(None) };
    hide.call(&cx, &()).await
}

/// All at once, so that those which hang cost one time limit between them.
pub async fn ask_predicates(cx: &Context, config: &Config, tools: &mut [Registered]) -> Result<()> {
    let (filters, limit) = (cx.list::<Filters>().await?, config.check_timeout());
    let visible: Vec<usize> = (0..tools.len()).filter(|&at| tools[at].hidden.is_none()).collect();
    let own = visible.iter().filter_map(|&at| {
        let tool = &tools[at].tool;
        let asks = tool.hide.is_some() || tool.wants.iter().any(|want| !want.method.is_empty());
        let tool = asks.then(|| tool.clone())?;
        let answer = limit::within(cx, limit, |cx| own_reason(cx, tool));
        Some(async move { (at, None, answer.await.flatten()) })
    });
    let filtered = filters.iter().map(|Listed { item: filter, .. }| {
        let offered: Vec<Offered> =
            visible.iter().map(|&at| tools[at].tool.offered.clone()).collect();
        limit::each(cx, limit, filter.hide.clone(), offered)
    });
    let (own, filtered) = join(join_all(own), join_all(filtered)).await;
    let filtered = filters.iter().zip(filtered).flat_map(|(filter, answers)| {
        visible.iter().zip(answers).map(|(&at, answer)| (at, Some(&filter.item.name), answer))
    });
    let mut failures = 0;
    for (at, filter, answer) in own.into_iter().chain(filtered) {
        let Some(answer) = answer.transpose() else { continue };
        let who = filter.map_or("its own predicate".into(), |name| format!("the filter `{name}`"));
        let reason = match answer {
            Ok(reason) => format!("{who} hides it: {reason}"),
            Err(_) if cx.is_cancelled() => return Err(Error::cancelled()),
            Err(error) => {
                let reason = format!("{who} failed: {}", error.message);
                failures += 1;
                if failures <= MAX_WARNINGS {
                    tracing::warn!(
                        "the tool `{}` is hidden, since {reason}",
                        tools[at].tool.name()
                    );
                }
                reason
            }
        };
        tools[at].hidden.get_or_insert(reason);
    }
    if failures > MAX_WARNINGS {
        tracing::warn!("more tools are hidden by such failures; see `harness tools list`");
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
