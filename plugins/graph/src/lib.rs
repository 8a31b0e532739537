//! Follows relations in imported data, within bounds.

mod columns;
mod commands;
mod explore;
mod import;
mod names;
mod rows;
mod tool;

use harness_sdk::prelude::*;
use harness_seams::graph::{
    Exploration, Graph, GraphProvider, GraphStore, Import, Imported, Space, Subgraph, no_space,
};
use harness_seams::scope::{SPACES, ScopeExt, Workspace, check_name};

/// One search looks in no more.
const MAX_SPACES: usize = 16;

plugin! {
    name: "graph",
    needs: [GraphStore],
    uses: [Workspace],
    declarative: true,
    adds: [Graph::served_by(|_| Service)],
    start: async |cx: Context, config: Arc<NoConfig>| {
        commands::add(&cx, &config)?;
        tool::add(&cx, &config)
    },
}

struct Service;

async fn reachable(cx: &Context) -> Result<Vec<Space>> {
    let mut all = cx.service::<GraphStore>().spaces(()).await?;
    all.retain(|space| cx.scope().admits(SPACES, &space.name));
    Ok(all)
}

fn names(spaces: &[Space]) -> String {
    Vec::from_iter(spaces.iter().take(30).map(|space| space.name.as_str())).join(", ")
}

#[async_trait]
impl GraphProvider for Service {
    async fn spaces(&self, cx: Context, (): ()) -> Result<Vec<Space>> {
        reachable(&cx).await
    }

    async fn import(&self, cx: Context, import: Import) -> Result<Imported> {
        check_name("graph space", &import.space)?;
        if !cx.scope().admits(SPACES, &import.space) {
            return Err(no_space(&import.space));
        }
        import::run(&cx, import).await
    }

    async fn search(&self, cx: Context, asked: Exploration) -> Result<Vec<Subgraph>> {
        let (asked, mut spaces) = (explore::bounded(asked)?, reachable(&cx).await?);
        if let Some(name) =
            asked.spaces.iter().find(|name| !spaces.iter().any(|it| it.name == **name))
        {
            return Err(no_space(name).remedy(match spaces.is_empty() {
                true => "make one with `harness graph import`".into(),
                false => format!("these are there: {}", names(&spaces)),
            }));
        }
        spaces.retain(|space| asked.spaces.is_empty() || asked.spaces.contains(&space.name));
        if spaces.len() > MAX_SPACES {
            return Err(Error::new(
                code::INVALID,
                format!("a search can look in at most {MAX_SPACES} spaces"),
            )
            .remedy(format!("name one of {}", names(&spaces))));
        }
        let mut found = Vec::new();
        for space in spaces {
            found.extend(explore::run(&cx.service(), &space.name, &asked).await?);
        }
        Ok(found)
    }
}
