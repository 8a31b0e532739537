//! The slash commands that every conversation has.

mod context;
mod cost;
mod inventory;
mod sessions;
mod text;

use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::llm::Llm;
use harness_seams::prompt::Prompt;
use harness_seams::session::{Open, Session};
use harness_seams::slash::{Reply, Slash};
use harness_seams::tools::Tools;

/// A command that takes no arguments, and only asks the front end to do something.
fn fixed(name: &'static str, help: &str, reply: Reply) -> Slash<NoConfig> {
    Slash::new(name, help, move |_, _, rest: String| {
        std::future::ready(match rest.is_empty() {
            true => Ok(reply.clone()),
            false => Err(Error::new(code::INVALID, format!("`/{name}` takes nothing after it"))),
        })
    })
}

fn afresh() -> Reply {
    Reply::new().session(Open::new().deferred(true))
}

plugin! {
    name: "slash-session",
    uses: [Host, Llm, Prompt, Session, Tools],
    declarative: true,
    adds: [
        Slash::new("help", "List the commands", inventory::help).anytime(),
        Slash::new("tools", "List the agent's tools, and which ones ask first", inventory::tools)
            .anytime(),
        Slash::new("plugins", "List the plugins", inventory::plugins).anytime(),
        Slash::new("cost", "Show tokens and cost, by turn and by model", cost::show).anytime(),
        Slash::new("context", "Show what fills the window, or drop some of it", context::run)
            .arguments("[all|drop [N…]]")
            .complete(context::complete),
        Slash::new("resume", "Go on with an earlier session", sessions::resume)
            .arguments("[ID]")
            .complete(sessions::complete),
        Slash::new("fork", "Go on in a copy of this session", sessions::fork),
        fixed("new", "Begin a new session", afresh()),
        fixed("clear", "The same as /new", afresh()),
        fixed("reload", "Take up changed config and plugins", Reply::new().reload(true)),
        fixed("quit", "Leave", Reply::new().quit(true)).anytime(),
        fixed("exit", "The same as /quit", Reply::new().quit(true)).anytime(),
    ],
}
