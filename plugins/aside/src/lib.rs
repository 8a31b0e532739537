//! One question to a model, beside the conversation. A plain library.

use harness_sdk::prelude::*;
use harness_seams::llm::{Header, Llm, Request, Route};
use harness_seams::message::Message;
use harness_seams::models::Models;
use harness_seams::session::{Append, NewEvent, Session};
use harness_seams::structured::{Draft, Structured};

/// That of the cheap model, or else the session's own.
pub async fn route(cx: &Context) -> Result<Route> {
    match cx.service::<Models>().cheap().await? {
        Some(cheap) => Ok(cheap),
        None => cx.service::<Llm>().route(()).await,
    }
}

/// What to ask.
pub struct Aside {
    /// As in the request.
    pub purpose: &'static str,
    /// The system prompt.
    pub system: &'static str,
    /// The one message.
    pub prompt: String,
}

impl Aside {
    /// The answer's text. Nothing is logged but its cost.
    pub async fn ask(self, cx: &Context, route: Route) -> Result<String> {
        let header = Header::new(route, self.system.to_owned(), Blob::new("[]"));
        let request = Request::new(header, vec![Blob::from_json(&Message::user(self.prompt))?]);
        Ok(cx.service::<Llm>().answer(request.purpose(self.purpose)).await?.message.text())
    }

    /// The JSON in the answer, or null if there is none. The scope's session gets the question and the answer, as
    /// events of these two types.
    pub async fn ask_for_json(
        self,
        cx: &Context,
        route: Route,
        [asked, answered]: [&str; 2],
    ) -> Result<Value> {
        let session = cx.service::<Session>();
        let log = |kind: &str, data| session.append(Append::new([NewEvent::new(kind).data(data)]));
        log(asked, json!({ "route": route, "system": self.system, "prompt": self.prompt })).await?;
        let answer = cx.unless_cancelled(self.ask(cx, route)).await.flatten();
        log(
            answered,
            answer
                .as_ref()
                .map_or_else(|error| json!({ "error": error }), |text| json!({ "text": text })),
        )
        .await?;
        match cx
            .service::<Structured>()
            .read(Draft::new(json!({ "type": "object" }), answer?))
            .await
        {
            Err(error) if error.is(code::INVALID) => Ok(Value::Null),
            read => read,
        }
    }
}
