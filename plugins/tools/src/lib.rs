//! The tool registry and its guarded pipeline.

mod arguments;
mod permission;
mod pipeline;

use harness_sdk::Listed;
use harness_sdk::prelude::*;
use harness_seams::approval::Approval;
use harness_seams::session::Session;
use harness_seams::tools::{Catalog, Offered, Snapshot, ToolEntry, ToolUse, Tools, ToolsProvider};

use pipeline::Pipeline;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Guards that must answer before any call runs. If one is absent, every call is denied.
    #[schemars(extend("x-accumulate" = true))]
    guards: Vec<String>,
    /// A result longer than this many bytes is cut, whichever tool gave it.
    #[schemars(range(min = 1000))]
    max_result_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { guards: Vec::new(), max_result_bytes: 200_000 }
    }
}

struct Registry(Arc<Config>);

#[async_trait]
impl ToolsProvider for Registry {
    async fn snapshot(&self, cx: Context, (): ()) -> Result<Snapshot> {
        let listed = cx.list::<Catalog>().await?;
        check_names(&listed)?;
        let tools: Vec<ToolEntry> = listed.into_iter().map(|listed| listed.item).collect();
        let specs = Blob::from_json(&tools.iter().map(|tool| &tool.spec).collect::<Vec<_>>())?;
        let offer = |tool: &ToolEntry| {
            Offered::new(&tool.spec.name).effect(tool.effect).subject(&tool.subject)
        };
        let offered: Vec<Offered> = tools.iter().map(offer).collect();
        let pipeline = Arc::new(Pipeline { tools, config: self.0.clone() });
        let execute = cx.handler(move |cx, call| {
            let pipeline = pipeline.clone();
            async move { Ok(pipeline.run(&cx, call).await) }
        });
        Ok(Snapshot::new(offered, specs, execute))
    }

    async fn permit(&self, cx: Context, call: ToolUse) -> Result<()> {
        permission::obtain(&cx, &call, &self.0.guards).await
    }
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

plugin! {
    name: "tools",
    config: Config,
    provides: [Tools],
    needs: [Session],
    uses: [Approval],
    start: async |cx: Context, config| cx.provide::<Tools>(Arc::new(Registry(config))),
}
