//! `/model`, `/effort` and `/setup`, and the first run.

mod catalog;
mod defaults;
mod effort;
mod model;
mod opener;
mod setup;

use harness_accounts::Accounts;
use harness_sdk::prelude::*;
use harness_seams::llm::{Llm, Route};
use harness_seams::session::Session;
use harness_seams::slash::{Openers, Slash};

use catalog::Catalog;

/// What follows a command, less `--save`, and whether that was there.
fn word_and_save(rest: &str, usage: &str) -> Result<(String, bool)> {
    let (flags, words): (Vec<_>, Vec<_>) = rest.split_whitespace().partition(|it| *it == "--save");
    if words.len() > 1 || words.iter().any(|word| word.starts_with('-')) {
        let error = Error::new(code::INVALID, "this command takes one word at most");
        return Err(error.remedy(format!("write `{usage}`")));
    }
    Ok((words.concat(), !flags.is_empty()))
}

fn name(route: &Route) -> String {
    format!("{}/{}", route.provider, route.model)
}

async fn start(cx: Context, _: Arc<NoConfig>) -> Result<()> {
    let catalog = Arc::new(Catalog::default());
    let commands = [
        Slash::new("model", "Choose the model; --save makes it the default", model::run)
            .arguments("[[PROVIDER/]NAME]")
            .complete(model::complete)
            .anytime(),
        Slash::new("effort", "Choose how hard the model thinks; --save keeps it", effort::run)
            .arguments("[LEVEL]")
            .complete(effort::complete)
            .anytime(),
        Slash::new("setup", "Set up a provider, its key and its model", setup::run)
            .arguments("[PROVIDER]")
            .complete(setup::complete),
    ];
    commands.into_iter().try_for_each(|command| command.add(&cx, &catalog))?;
    let open = cx.handler(move |cx, opening| opener::open(cx, catalog.clone(), opening));
    cx.contribute::<Openers>(&open).map(drop)
}

plugin! {
    name: "slash-model",
    uses: [Accounts, Llm, Session],
    declarative: true,
    start: start,
}
