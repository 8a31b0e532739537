//! `session/prompt`: a turn, or a slash command.

use std::pin::pin;

use agent_client_protocol::Responder;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ContentBlock, PromptResponse, StopReason,
    UnstructuredCommandInput,
};
use futures::FutureExt;
use futures::future::{pending, select};
use harness_front::typed::Order;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome, Turn, TurnStatus};
use harness_seams::llm::Stop;
use harness_seams::message::Message;
use harness_seams::slash::{self, Reply};

use super::{Conversation, content};
use crate::failure::{invalid, respond};
use crate::markdown::{fenced, headline};

/// The editor opens and closes sessions itself, and has no field that hides a key.
const ONLY_IN_A_TERMINAL: [&str; 7] = ["clear", "exit", "fork", "new", "quit", "resume", "setup"];

impl Conversation {
    pub(super) async fn prompt(&mut self, blocks: Vec<ContentBlock>, responder: Responder) {
        let withdrawn = responder.cancellation();
        let stopped = self.cancellably(blocks, withdrawn.cancelled()).await;
        self.announce_settings().await;
        respond(responder, stopped.map(PromptResponse::new));
        self.look_up_commands(false);
    }

    async fn cancellably(
        &mut self,
        blocks: Vec<ContentBlock>,
        withdrawn: impl Future<Output = ()>,
    ) -> Result<StopReason> {
        let shift = self.begin_work(false).await?;
        let (cx, canceller) = self.cx.cancellable()?;
        self.running = Some(canceller.clone());
        let watch = async {
            withdrawn.await;
            canceller.cancel();
            pending().await
        };
        let mut reloads = false;
        let work = self.answer(&cx, blocks, &mut reloads);
        let stopped = select(pin!(watch), pin!(work)).map(|ended| ended.factor_first().0).await;
        self.running = None;
        drop(shift);
        if reloads {
            self.begin_work(true).await?;
        }
        if cx.is_cancelled() { Ok(StopReason::Cancelled) } else { stopped }
    }

    async fn answer(
        &mut self,
        cx: &Context,
        blocks: Vec<ContentBlock>,
        reloads: &mut bool,
    ) -> Result<StopReason> {
        let begins_with_slash =
            matches!(blocks.first(), Some(ContentBlock::Text(it)) if it.text.starts_with('/'));
        let (words, files) = self.attend(content::read(cx, blocks)).await?;
        let message = match Order::parse(&words).filter(|_| begins_with_slash) {
            Some(order) => {
                let reply = self.attend(obey(cx, order)).await?;
                self.show(&reply);
                *reloads = reply.reload;
                let Some(mut message) = reply.prompt else { return Ok(StopReason::EndTurn) };
                message.parts.extend(files.after(None).into_iter().flat_map(|files| files.parts));
                message
            }
            None => files
                .after(Some(words).filter(|words| !words.trim().is_empty()))
                .ok_or_else(|| invalid("the prompt is empty"))?,
        };
        self.turn(cx, message).await
    }

    async fn turn(&mut self, cx: &Context, message: Message) -> Result<StopReason> {
        if cx.is_cancelled() {
            return Ok(StopReason::Cancelled);
        }
        self.announce_settings().await;
        let agent = cx.service::<Agent>();
        let Outcome { status, error, answer, .. } =
            self.attend(agent.run(Turn::new().input([message]))).await?;
        let reason = match status {
            TurnStatus::Completed => StopReason::EndTurn,
            TurnStatus::Cancelled | TurnStatus::Interrupted => StopReason::Cancelled,
            TurnStatus::Limit if self.transcript.stop == Some(Stop::Length) => {
                StopReason::MaxTokens
            }
            TurnStatus::Limit => StopReason::MaxTurnRequests,
            // An editor may hide a refused turn, which would be wrong for one that a hook stopped.
            TurnStatus::Blocked if self.transcript.stop == Some(Stop::Refusal) => {
                StopReason::Refusal
            }
            TurnStatus::Blocked => StopReason::EndTurn,
            _ => return Err(error.unwrap_or_else(|| Error::failed("the turn failed"))),
        };
        // A stop reason has no room for the cause.
        if let Some(error) = error {
            self.outlet.warn(&error.to_string());
        } else if status == TurnStatus::Completed && answer.trim().is_empty() {
            self.outlet.inform("the model ended its turn without an answer");
        }
        Ok(reason)
    }

    fn show(&self, reply: &Reply) {
        let code = [("", &reply.plain), ("diff", &reply.diff), ("", &reply.draft)];
        let code = code.into_iter().filter(|(_, text)| !text.is_empty());
        let text = Some(reply.text.clone()).filter(|text| !text.is_empty());
        for part in text.into_iter().chain(code.map(|(language, text)| fenced(language, text))) {
            self.outlet.say(&part);
        }
        if reply.session.is_some() || reply.quit {
            self.outlet.warn("this session goes on: only the editor can open or close one");
        } else if reply.recap {
            self.outlet
                .inform("the history has changed; open the session again to see it as it is");
        }
    }
}

async fn obey(cx: &Context, order: Order) -> Result<Reply> {
    if ONLY_IN_A_TERMINAL.contains(&&*order.name) {
        return Err(invalid(format!("/{} does not work in an editor", order.name))
            .remedy("use the editor's own threads, or run `harness` in a terminal"));
    }
    order.find(cx).await?.run.call(cx, &order.rest).await
}

/// Those that the editor is to offer.
pub async fn commands(cx: &Context) -> Result<Vec<AvailableCommand>> {
    let all = slash::all(cx).await?.into_iter();
    let offered = all.filter(|command| !ONLY_IN_A_TERMINAL.contains(&&*command.name)).map(|it| {
        let hint = Some(headline(&it.arguments)).filter(|hint| !hint.is_empty());
        let input =
            hint.map(UnstructuredCommandInput::new).map(AvailableCommandInput::Unstructured);
        AvailableCommand::new(it.name, headline(&it.help)).input(input)
    });
    Ok(offered.collect())
}
