//! The tool registry and its guarded pipeline.

mod arguments;
mod catalog;
mod deadline;
mod limit;
mod permission;
mod pipeline;
mod preview;
mod requires;
mod survey;
mod usual;

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::approval::Approval;
use harness_seams::scope::{PERMITS, permitting};
use harness_seams::session::Session;
use harness_seams::tools::{Offered, Snapshot, Standing, ToolEntry, ToolUse, Tools, ToolsProvider};

use deadline::Deadlines;
use permission::Checks;
use pipeline::Pipeline;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Tools that the model is not offered.
    #[schemars(extend("x-accumulate" = true))]
    disabled: Vec<String>,
    /// Guards that must answer before any call runs. If one is absent, every call is denied.
    #[schemars(extend("x-accumulate" = true))]
    guards: Vec<String>,
    /// How many milliseconds a call's claims, policies and guards may take, or a predicate on a tool.
    #[schemars(range(min = 1, max = 3_600_000))]
    check_timeout_ms: u64,
    /// How many seconds a call may run, unless its tool sets a limit of its own. 0 means no limit.
    #[schemars(range(max = 31_536_000))]
    timeout_s: u64,
    /// A result longer than this many bytes is cut, whichever tool gave it.
    #[schemars(range(min = 1000))]
    max_result_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            guards: Vec::new(),
            check_timeout_ms: 15_000,
            timeout_s: 300,
            max_result_bytes: 200_000,
        }
    }
}

impl Config {
    fn check_timeout(&self) -> Duration {
        Duration::from_millis(self.check_timeout_ms)
    }
}

struct Registry(Arc<Config>, Arc<Deadlines>);

#[async_trait]
impl ToolsProvider for Registry {
    async fn snapshot(&self, cx: Context, (): ()) -> Result<Snapshot> {
        let registered = catalog::read(&without_permits(&cx, &cx.scope())?, &self.0).await?;
        let (visible, hidden): (Vec<_>, Vec<_>) =
            registered.into_iter().partition(|each| each.hidden.is_none());
        let tools: Vec<ToolEntry> = visible.into_iter().map(|each| each.tool).collect();
        let hidden = hidden.into_iter().map(|each| each.tool.spec.name).collect();
        let specs = Blob::from_json(&tools.iter().map(|tool| &tool.spec).collect::<Vec<_>>())?;
        let offered: Vec<Offered> = tools.iter().map(catalog::offer).collect();
        let pipeline =
            Arc::new(Pipeline { tools, hidden, config: self.0.clone(), deadlines: self.1.clone() });
        let execute = cx.handler(move |cx, call| {
            let pipeline = pipeline.clone();
            async move { pipeline.run(&cx, call).await }
        });
        Ok(Snapshot::new(offered, specs, execute))
    }

    async fn permit(&self, cx: Context, call: ToolUse) -> Result<()> {
        let (scope, _paused) = (cx.scope(), self.1.pause(&cx, &call));
        Checks::new(without_permits(&cx, &scope)?, scope, self.0.clone()).permit(call).await
    }

    async fn survey(&self, cx: Context, (): ()) -> Result<Vec<Standing>> {
        survey::all(&without_permits(&cx, &cx.scope())?, &self.0).await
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
    start: async |cx: Context, config| cx.provide::<Tools>(Arc::new(Registry(config, Arc::default()))),
}
