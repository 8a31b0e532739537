//! The subcommands that make, install and pack plugins.

mod archive;
mod artifact;
mod cargo;
mod child;
mod dev;
mod git;
mod install;
mod name;
mod pack;
mod profile;
mod remove;
mod request;
mod scaffold;
mod source;
mod store;
mod tree;
mod trial;

use harness_sdk::NoConfig;
use harness_sdk::command::Command;
use harness_sdk::prelude::*;

use request::Request;

// It needs no service, so that it starts when no other row can.
plugin! {
    name: "cmd-plugins",
    adds: [
        blocking("plugins new", scaffold::new),
        blocking("plugins vendor", scaffold::vendor),
        blocking("plugins add", install::add),
        blocking("plugins update", install::update),
        blocking("plugins remove", remove::run),
        blocking("plugins pack", pack::run),
        Command::new("plugins dev", dev::run),
    ],
}

fn blocking(name: &str, run: fn(&Request) -> Result<()>) -> Command<NoConfig> {
    Command::new(name, move |cx: Context, _, invocation| async move {
        let request = Request::new(&cx, invocation).await?;
        cx.blocking(move || run(&request)).await.map(|()| 0)
    })
}
