//! The `sessions` subcommands.

use harness_sdk::NoConfig;
use harness_sdk::command::{Command, Invocation, columns, print};
use harness_sdk::prelude::*;
use harness_seams::session::{Query, Session};

async fn list(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let sessions = cx.service::<Session>().list(Query::new()).await?;
    if invocation.flags.contains_key("json") {
        print(&(serde_json::to_string_pretty(&sessions)? + "\n"))?;
    } else {
        let heading = ["ID", "UPDATED", "WORKSPACE", "TITLE"].map(String::from);
        let lines =
            sessions.into_iter().map(|each| [each.id, each.updated, each.workspace, each.title]);
        print(&columns(&[heading].into_iter().chain(lines).collect::<Vec<_>>()))?;
    }
    Ok(0)
}

plugin! {
    name: "cmd-sessions",
    needs: [Session],
    adds: [Command::new("sessions list", list)],
}
