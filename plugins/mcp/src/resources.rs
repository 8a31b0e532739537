//! Lists and reads a server's resources, for the model or the person.

use harness_mcp_contract::client::Request;
use harness_sdk::prelude::*;

use crate::content::{Content, describe};
use crate::listing::{Listing, Schema, Tool, pages};
use crate::request::send;
use crate::server::Server;
use crate::text::{at, items};

const MAX_LISTED: usize = 2000;

/// It goes among the server's own tools, so the same rules, names and deferral hold for it.
pub fn tool(server: &str, listing: &Listing) -> Result<Tool> {
    let mut name = String::from("read_resource");
    while listing.tools.iter().any(|tool| tool.name == name) {
        name.insert_str(0, "mcp_");
    }
    Ok(Tool {
        name,
        description: format!("Read a resource of `{server}`. Without `uri`, list them."),
        schema: Schema::new(&json!({"type": "object", "properties": {"uri": {"type": "string"}}}))?,
        read_only: true,
    })
}

/// A line for each resource and each template.
pub async fn list(cx: &Context, server: &Arc<Server>, call: &str) -> Result<String> {
    let all = |method, key| pages(method, key, MAX_LISTED, |it| send(cx, server, call, it));
    let resources = all("resources/list", "resources").await?;
    let templates = all("resources/templates/list", "resourceTemplates").await?;
    let mut lines = Vec::from_iter(resources.items.iter().map(describe));
    if !templates.items.is_empty() {
        lines.push("Templates, whose {parts} are to be filled in:".into());
        lines.extend(templates.items.iter().map(describe));
    }
    if resources.is_cut || templates.is_cut {
        lines.push("[There are more.]".into());
    }
    Ok(if lines.is_empty() { "There are no resources.".into() } else { lines.join("\n") })
}

pub async fn read(
    cx: &Context,
    server: &Arc<Server>,
    call: &str,
    uri: &str,
    content: &mut Content<'_>,
) -> Result<()> {
    let result =
        send(cx, server, call, Request::new("resources/read", json!({"uri": uri}))).await?;
    let parts = items(&result, "contents");
    for part in parts {
        if parts.len() > 1 {
            content.say(format!("[resource {} ]", at(part, "uri")));
        }
        content.add_resource(part).await;
    }
    Ok(())
}
