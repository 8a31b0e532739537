//! Gives the registry each server's tools, and runs them.

use futures::future::join_all;
use harness_mcp_contract::State;
use harness_mcp_contract::auth::{McpAuth, Wanted};
use harness_mcp_contract::client::Request;
use harness_sdk::prelude::*;
use harness_seams::tools::{Output, Status, ToolUse, Toolset};

use crate::catalog::Catalog;
use crate::content::Content;
use crate::listing::SUMMARY_CHARACTERS;
use crate::pool::Pool;
use crate::server::Server;
use crate::{launch, request, resources, spill, status, text};

pub async fn sets(cx: Context, pool: Arc<Pool>) -> Result<Vec<Toolset>> {
    let servers = pool.of(&cx)?;
    cx.unless_cancelled(join_all(servers.iter().map(|server| notice_login(&cx, server)))).await?;
    servers.iter().filter(|server| server.catalog().is_none()).for_each(Server::start);
    cx.unless_cancelled(join_all(servers.iter().map(|server| server.known(&cx)))).await?;
    let (mut sets, mut sleeping) = (Vec::new(), Vec::new());
    for server in servers {
        status::warn(&cx, &server).await;
        let Some(catalog) = server.catalog() else { continue };
        sleeping.extend((server.state() != State::Ready).then(|| server.clone()));
        if catalog.tools().next().is_some() {
            sets.push(set(&cx, server, catalog));
        }
    }
    launch::schedule(&cx, &pool, sleeping);
    Ok(sets)
}

/// Tries a server again at once if the person has signed in to it since, as in another terminal.
async fn notice_login(cx: &Context, server: &Arc<Server>) {
    let account = (server.state() == State::NeedsLogin).then(|| server.account());
    let Some(account) = account.flatten() else { return };
    let retry = async {
        if let Ok(Some(_)) = cx.service::<McpAuth>().token(Wanted::new(account)).await {
            server.restart();
            if server.catalog().is_none() {
                server.settled().await;
            }
        }
    };
    let _ = cx.timeout(server.config.wait(), retry).await;
}

fn set(cx: &Context, server: Arc<Server>, catalog: Arc<Catalog>) -> Toolset {
    let own = Some(&server.settings.description).filter(|own| !own.is_empty());
    let summary = own.unwrap_or(&catalog.listing.summary);
    let summary = text::line(summary, SUMMARY_CHARACTERS);
    let (name, found) = (server.name.clone(), catalog.found.clone());
    let run = cx.handler(move |cx, call| run(cx, server.clone(), catalog.clone(), call));
    Toolset::new(name, found, run).summary(summary)
}

async fn run(
    cx: Context,
    server: Arc<Server>,
    catalog: Arc<Catalog>,
    call: ToolUse,
) -> Result<Output> {
    let mut content = Content::new(&cx);
    let mut status = Status::Ok;
    if catalog.reader.as_ref().is_some_and(|reader| reader.name == call.name) {
        match text::at(&call.arguments, "uri") {
            "" => content.say(resources::list(&cx, &server, &call.id).await?),
            uri => resources::read(&cx, &server, &call.id, uri, &mut content).await?,
        }
    } else {
        let tool = catalog.tools().find(|tool| tool.name == call.name);
        let params = json!({"name": call.name, "arguments": call.arguments});
        let request = Request::new("tools/call", params)
            .input_schema(tool.map(|tool| tool.schema.parse()).unwrap_or_default());
        let result = request::send(&cx, &server, &call.id, request).await?;
        content.add_result(&result).await;
        if result["isError"] == true {
            status = Status::Error;
        }
    }
    let (text, media) = content.finish();
    let text = spill::fit(&cx, text, server.config.max_result_bytes).await;
    Ok(Output::new(text).media(media).status(status).details(json!({ "server": server.name })))
}
