//! The tool registry and its guarded pipeline.

mod arguments;
mod catalog;
mod config;
mod deadline;
mod deferred;
mod described;
mod limit;
mod loose;
mod mend;
mod permission;
mod pipeline;
mod preview;
mod recent;
mod requires;
mod roster;
mod sourced;
mod survey;
mod tool;
mod usual;

use harness_sdk::prelude::*;
use harness_seams::approval::Approval;
use harness_seams::scope::{PERMITS, permitting};
use harness_seams::session::Session;
use harness_seams::tools::{Snapshot, Standing, ToolUse, Tools, ToolsProvider};

use catalog::Registered;
use config::Config;
use deadline::Deadlines;
use deferred::Shelves;
use permission::Checks;
use pipeline::Pipeline;
use roster::Roster;
use sourced::Sourced;

#[derive(Default)]
struct Registry {
    config: Arc<Config>,
    deadlines: Arc<Deadlines>,
    sourced: Sourced,
    shelves: Shelves,
}

impl Registry {
    /// Every tool, and what the prompt is to say of the deferred ones.
    async fn read(&self, cx: &Context) -> Result<(Vec<Registered>, String)> {
        let mut tools = catalog::read(cx, &self.config, &self.sourced).await?;
        let guide = self.shelves.defer(cx, &self.config, &mut tools).await?;
        tools.iter_mut().filter(|each| !each.is_deferred()).for_each(Registered::hide_if_unfit);
        Ok((tools, guide))
    }
}

#[async_trait]
impl ToolsProvider for Registry {
    async fn snapshot(&self, cx: Context, (): ()) -> Result<Snapshot> {
        let (tools, guide) = self.read(&without_permits(&cx, &cx.scope())?).await?;
        let visible = || tools.iter().filter(|each| each.hidden.is_none());
        let inline = visible().filter(|each| !each.is_deferred());
        let specs = Blob::from_json(&Vec::from_iter(inline.map(|each| each.tool.spec())))?;
        let offered = Vec::from_iter(visible().map(|each| each.tool.offered.clone()));
        let has_aliases = visible().any(|each| each.tool.is_sourced() || each.is_deferred());
        let (config, deadlines) = (self.config.clone(), self.deadlines.clone());
        let pipeline = Arc::new(Pipeline { roster: Roster::new(tools), config, deadlines });
        let resolve = has_aliases.then(|| {
            let pipeline = pipeline.clone();
            cx.handler(move |_, call| std::future::ready(Ok(pipeline.roster.resolve(call))))
        });
        let execute = cx.handler(move |cx, call| {
            let pipeline = pipeline.clone();
            async move { pipeline.run(&cx, call).await }
        });
        Ok(Snapshot::new(offered, specs, execute).resolve(resolve).guide(guide))
    }

    async fn permit(&self, cx: Context, call: ToolUse) -> Result<()> {
        let (scope, _paused) = (cx.scope(), self.deadlines.pause(&cx, &call));
        Checks::new(without_permits(&cx, &scope)?, scope, self.config.clone()).permit(call).await
    }

    async fn survey(&self, cx: Context, (): ()) -> Result<Vec<Standing>> {
        let cx = without_permits(&cx, &cx.scope())?;
        let (mut tools, _) = self.read(&cx).await?;
        tools.iter_mut().for_each(Registered::hide_if_unfit);
        survey::all(&cx, &self.config, &tools).await
    }
}

/// The caller may be a running tool, and what was allowed for it is not allowed for anything else.
fn without_permits(cx: &Context, scope: &Scope) -> Result<Context> {
    if scope.labels.contains_key(PERMITS) { cx.narrow(&permitting(&[])) } else { Ok(cx.clone()) }
}

plugin! {
    name: "tools",
    config: Config,
    provides: [Tools],
    needs: [Session],
    uses: [Approval],
    start: async |cx: Context, config| {
        cx.provide::<Tools>(Arc::new(Registry { config, ..Registry::default() }))
    },
}
