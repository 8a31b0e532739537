//! The tool registry and its guarded pipeline.

mod arguments;
mod catalog;
mod config;
mod deadline;
mod limit;
mod loose;
mod mend;
mod permission;
mod pipeline;
mod preview;
mod recent;
mod requires;
mod sourced;
mod survey;
mod tool;
mod usual;

use harness_sdk::prelude::*;
use harness_seams::approval::Approval;
use harness_seams::scope::{PERMITS, permitting};
use harness_seams::session::Session;
use harness_seams::tools::{Snapshot, Standing, ToolUse, Tools, ToolsProvider};

use config::Config;
use deadline::Deadlines;
use permission::Checks;
use pipeline::Pipeline;
use sourced::Sourced;

#[derive(Default)]
struct Registry {
    config: Arc<Config>,
    deadlines: Arc<Deadlines>,
    sourced: Sourced,
}

#[async_trait]
impl ToolsProvider for Registry {
    async fn snapshot(&self, cx: Context, (): ()) -> Result<Snapshot> {
        let inner = without_permits(&cx, &cx.scope())?;
        let tools = catalog::read(&inner, &self.config, &self.sourced).await?;
        let visible = || tools.iter().filter(|each| each.hidden.is_none());
        let specs = Blob::from_json(&Vec::from_iter(visible().map(|each| each.tool.spec())))?;
        let offered = Vec::from_iter(visible().map(|each| each.tool.offered.clone()));
        let pipeline = Arc::new(Pipeline::new(tools, self.config.clone(), self.deadlines.clone()));
        let execute = cx.handler(move |cx, call| {
            let pipeline = pipeline.clone();
            async move { pipeline.run(&cx, call).await }
        });
        Ok(Snapshot::new(offered, specs, execute))
    }

    async fn permit(&self, cx: Context, call: ToolUse) -> Result<()> {
        let (scope, _paused) = (cx.scope(), self.deadlines.pause(&cx, &call));
        Checks::new(without_permits(&cx, &scope)?, scope, self.config.clone()).permit(call).await
    }

    async fn survey(&self, cx: Context, (): ()) -> Result<Vec<Standing>> {
        let cx = without_permits(&cx, &cx.scope())?;
        let tools = catalog::read(&cx, &self.config, &self.sourced).await?;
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
