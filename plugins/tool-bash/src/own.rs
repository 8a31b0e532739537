//! `!command`: the person's own command, which no rule or approval is for.

use futures::FutureExt;
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::inbox::{self, Inbox, Letter};
use harness_seams::message::{Message, Role};
use harness_seams::scope::{ScopeExt, permitting};
use harness_seams::session::events::{TurnEnd, TurnStart, UserMessage};
use harness_seams::session::{Append, NewEvent, Session};
use harness_seams::shell::Shell;
use harness_seams::slash::{Reply, SHELL};
use harness_seams::tools::{Finished, Output, PostExecute, ToolUse};

use crate::collect::{self, Collected};
use crate::{Bash, hosts, report, sandbox};

pub async fn run(cx: Context, bash: Arc<Bash>, rest: String) -> Result<Reply> {
    let private = rest.strip_prefix('!');
    let command = private.unwrap_or(&rest).trim();
    if command.is_empty() {
        return Err(Error::new(code::INVALID, "there is no command after the `!`")
            .remedy("write `!git status`, or `!!git status` to keep it from the model"));
    }
    let claim = Claim::new(Kind::Command, command);
    let leaves = !bash.config.sandbox_own_commands && cx.scope().is_askable(&claim);
    let claims = vec![claim.beyond(leaves)];
    let call = ToolUse::new("", SHELL, json!({"command": command})).subject("command");
    let asking = call.clone();
    let ask = cx.handler(move |cx: Context, claim| {
        let call = asking.clone();
        async move { hosts::by_rule(&cx, hosts::request(call, &claim)?).await }
    });
    let run = crate::command(&cx, command).unconfined(leaves).ask(ask);
    let shell = cx.narrow(&permitting(&claims))?.service::<Shell>();
    let events = shell.run(run).await.map_err(report::explain)?.events;
    let collected = collect::collect(&cx, "", events, std::future::pending().boxed()).await;
    if let Ok(exit) = &collected.exit {
        sandbox::tell_user(&cx, exit).await;
    }
    let mut text = describe(collected)?;
    if private.is_none()
        && let Err(error) = tell_model(&cx, call.claims(claims), command, &text).await
    {
        text += &format!("\n[The model was not told of this: {}]", error.message);
    }
    Ok(text.into())
}

fn describe(Collected { text, bytes, stored, exit }: Collected) -> Result<String> {
    let mut notes = Vec::from_iter(stored.map(|stored| report::storage(&stored, bytes)));
    match exit.map_err(report::explain) {
        Ok(exit) => {
            notes.extend(exit.blocked.iter().map(|it| format!("Sandbox: {it}")));
            notes.extend(exit.stopped.map(|_| "interrupted".into()));
            let place = if exit.confined { ", in the sandbox" } else { "" };
            notes.push(report::status(&exit) + place);
        }
        Err(error) if bytes == 0 => return Err(error),
        Err(error) => notes.push(error.message.clone()),
    }
    Ok(report::with_notes(text, &notes))
}

/// The command and its output get the checks that a tool's result gets.
async fn tell_model(cx: &Context, call: ToolUse, command: &str, text: &str) -> Result<()> {
    let output = Output::new(format!("$ {command}\n{text}")).details(json!({"command": command}));
    let finished = Finished::new(call, output);
    let checked = cx.waterfall::<PostExecute, _>(&finished, async |_, it| Ok(it.output)).await?;
    let shown = format!("!{}", checked.details["command"].as_str().unwrap_or("…"));
    let text = format!("[The user ran this command themselves.]\n{}", checked.text);
    let message = Message::user(text).source(SHELL).shown(shown);

    let session = cx.service::<Session>();
    let began = session.latest_of::<TurnStart>().await?.map(|(seq, _)| seq);
    let is_in_turn = began > session.latest_of::<TurnEnd>().await?.map(|(seq, _)| seq);
    if is_in_turn || has_open_calls(&session).await? {
        return cx.service::<Inbox>().send(Letter::new(inbox::Kind::Note, message)).await;
    }
    let said = NewEvent::of(&UserMessage::new())?.with_message(&message)?;
    session.append(Append::new([said])).await.map(drop)
}

/// A crash leaves them, and a rewind can bring them back. The next turn must first answer them.
async fn has_open_calls(session: &Session) -> Result<bool> {
    let mut answered = Vec::new();
    for json in session.history(()).await?.messages.iter().rev() {
        let message: Message = serde_json::from_slice(json)?;
        if message.role != Role::Tool {
            return Ok(message.calls().any(|call| !answered.contains(&call.id)));
        }
        answered.extend(message.results().map(|result| result.call_id.clone()));
    }
    Ok(false)
}
