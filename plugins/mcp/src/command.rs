//! `/mcp`.

use harness_mcp_contract::auth::{Login, McpAuth};
use harness_sdk::prelude::*;
use harness_seams::questions::{Choice, Question, is_attended};
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::slash::Slash;

use crate::content::Content;
use crate::elicit::verbatim;
use crate::pool::Pool;
use crate::server::Server;
use crate::{resources, spill, status, text};

const ARGUMENTS: &str = "[tools|resources|log|restart|login NAME | read NAME URI]";
const VERBS: [&str; 6] = ["tools", "resources", "read", "log", "restart", "login"];

pub fn slash() -> Slash<Pool> {
    let slash = Slash::new("mcp", "Show the MCP servers, look into one, or restart it", run);
    slash.arguments(ARGUMENTS).anytime().complete(complete)
}

async fn complete(cx: Context, pool: Arc<Pool>) -> Result<Vec<Choice>> {
    let servers = pool.of(&cx)?;
    let choice =
        |verb, server: &Server| Choice::new(text::line(&format!("{verb} {}", server.name), 99));
    Ok(VERBS.iter().flat_map(|verb| servers.iter().map(move |it| choice(verb, it))).collect())
}

async fn run(cx: Context, pool: Arc<Pool>, rest: String) -> Result<String> {
    let servers = pool.of(&cx)?;
    if servers.is_empty() {
        return Ok("No MCP server is set up. `harness mcp add` adds one.".into());
    }
    if rest.is_empty() {
        return Ok(Vec::from_iter(servers.iter().map(|it| status::account(it))).join("\n"));
    }
    let misuse = || {
        Error::new(code::INVALID, format!("`/mcp` does not take `{rest}`"))
            .remedy(format!("write /mcp {ARGUMENTS}"))
    };
    let (verb, after) = rest.split_once(' ').unwrap_or((&rest, ""));
    if !VERBS.contains(&verb) {
        return Err(misuse());
    }
    let (server, more) = find(&servers, after.trim())?;
    let said = match (verb, more) {
        ("tools", "") => tools(&cx, server).await?,
        ("resources", "") => resources::list(&cx, server, "").await?,
        ("read", uri) if !uri.is_empty() => {
            let mut content = Content::new(&cx);
            resources::read(&cx, server, "", uri, &mut content).await?;
            spill::fit(&cx, content.finish().0, server.config.max_result_bytes).await
        }
        ("log", "") => match server.log().join("\n") {
            log if log.is_empty() => "It has logged nothing.".into(),
            log => log,
        },
        ("restart", "") => restart(&cx, server).await?,
        ("login", "") => {
            login(&cx, server).await?;
            restart(&cx, server).await?
        }
        _ => return Err(misuse()),
    };
    Ok(text::lines(&said))
}

/// The server whose name, which may have spaces, begins `words`; and what follows it.
fn find<'a>(servers: &'a [Arc<Server>], words: &'a str) -> Result<(&'a Arc<Server>, &'a str)> {
    if let ([only], "") = (servers, words) {
        return Ok((only, ""));
    }
    let named = servers.iter().filter_map(|server| {
        let more = words.strip_prefix(&server.name)?;
        (more.is_empty() || more.starts_with(' ')).then(|| (server, more.trim()))
    });
    named.min_by_key(|(_, more)| more.len()).ok_or_else(|| {
        let names = Vec::from_iter(servers.iter().map(|server| text::line(&server.name, 60)));
        let cause = match words {
            "" => "that takes a server's name".into(),
            _ => format!("there is no MCP server `{words}`"),
        };
        Error::new(code::NOT_FOUND, cause).remedy(format!("use one of: {}", names.join(", ")))
    })
}

async fn tools(cx: &Context, server: &Arc<Server>) -> Result<String> {
    if server.catalog().is_none() {
        cx.unless_cancelled(server.link()).await??;
    }
    let catalog = server.catalog();
    let all = catalog.iter().flat_map(|catalog| catalog.tools());
    let lines = all.map(|tool| text::line(&format!("{}: {}", tool.name, tool.description), 120));
    let lines = Vec::from_iter(lines);
    Ok(if lines.is_empty() { "It has no tools.".into() } else { lines.join("\n") })
}

async fn restart(cx: &Context, server: &Arc<Server>) -> Result<String> {
    server.restart();
    // One that is slow goes on starting.
    let _ = cx.unless_cancelled(cx.timeout(server.config.wait(), server.settled())).await?;
    Ok(status::account(server))
}

async fn login(cx: &Context, server: &Server) -> Result<()> {
    let account = server.account().ok_or_else(|| {
        Error::new(code::INVALID, format!("`{}` has nothing to sign in to", server.name))
            .remedy("a server that is a program takes its credentials in `env`")
    })?;
    let show = cx.handler(async |cx: Context, url: String| {
        let url = text::line(&url, 8000);
        if !is_attended(&cx).await? {
            cx.service::<Session>().notify(&Notice::new(format!("to sign in, open {url}"))).await?;
            return Ok(None);
        }
        let question = Question::new(
            "If your browser can't come back here, paste the address that it ends at:",
        )
        .detail(format!("To sign in, open:\n\n{}", verbatim(&url)));
        // Without an answer the browser is still awaited: some front ends can take none.
        Ok(question.ask(&cx).await?.map(|answer| answer.text).filter(|text| !text.is_empty()))
    });
    cx.service::<McpAuth>().login(Login::new(account, show)).await
}
