//! Puts a server's questions to the person.

use harness_sdk::prelude::*;
use harness_seams::questions::{Choice, Question, is_attended};
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use serde_json::Map;

use crate::form::{Field, Filled};
use crate::text::{self, at, items};

const MAX_FIELDS: usize = 50;
const MAX_URL_BYTES: usize = 4000;
const URL_REQUIRED: i64 = -32042;

/// The `result` for the `params` of an `elicitation/create`.
pub async fn answer(cx: &Context, server: &str, params: &Value) -> Result<Value> {
    let server = text::line(server, 60);
    let asks =
        format!("The MCP server `{server}` asks: {}", text::line(at(params, "message"), 2000));
    if !is_attended(cx).await? {
        return decline(cx, &asks, "nobody is there to answer").await;
    }
    match params["mode"].as_str() {
        Some("url") => visit(cx, &asks, at(params, "url")).await,
        None | Some("form") => fill(cx, &server, &asks, &params["requestedSchema"]).await,
        Some(_) => decline(cx, &asks, "it is of an unknown kind").await,
    }
}

/// For a refusal with these `details`: whether it wanted the person to visit pages, and they did.
pub async fn before_retry(cx: &Context, server: &str, details: &Value) -> Result<bool> {
    let pages = items(&details["data"], "elicitations");
    if details["code"] != URL_REQUIRED || pages.is_empty() {
        return Ok(false);
    }
    for page in pages {
        if answer(cx, server, page).await?["action"] != "accept" {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn decline(cx: &Context, asks: &str, reason: &str) -> Result<Value> {
    let notice = Notice::new(format!("{} (declined, since {reason})", text::line(asks, 300)));
    let _ = cx.service::<Session>().notify(&notice).await;
    Ok(refusal(true))
}

/// The protocol tells a clear no from a question that was dismissed.
fn refusal(is_clear: bool) -> Value {
    json!({ "action": if is_clear { "decline" } else { "cancel" } })
}

async fn pick(cx: &Context, question: Question, labels: &[&str]) -> Result<Option<usize>> {
    question.choices(Vec::from_iter(labels.iter().copied().map(Choice::new))).pick(cx).await
}

/// Nothing here fetches or opens the page: the person sees the whole address, and decides.
async fn visit(cx: &Context, asks: &str, url: &str) -> Result<Value> {
    let is_plain = url.len() <= MAX_URL_BYTES && url.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_plain || !url.starts_with("https://") && !url.starts_with("http://") {
        return decline(cx, asks, "its link is no plain web address").await;
    }
    let question =
        Question::new(asks).detail(format!("It wants you to open:\n\n{}", verbatim(url)));
    Ok(match pick(cx, question, &["I have opened it", "Decline"]).await? {
        Some(0) => json!({"action": "accept"}),
        other => refusal(other.is_some()),
    })
}

/// Markdown that shows `text` as it is.
pub fn verbatim(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

async fn fill(cx: &Context, server: &str, asks: &str, schema: &Value) -> Result<Value> {
    let fields = Field::all(schema);
    if fields.len() > MAX_FIELDS {
        return decline(cx, asks, "its form is too long").await;
    }
    let go_on = if fields.is_empty() { "Accept" } else { "Answer" };
    match pick(cx, Question::new(asks), &[go_on, "Decline"]).await? {
        Some(0) => {}
        other => return Ok(refusal(other.is_some())),
    }
    loop {
        let mut content = Map::new();
        for field in &fields {
            match field.ask(cx, server).await? {
                Filled::With(value) => drop(content.insert(field.name.into(), value)),
                Filled::Skipped => {}
                Filled::Dismissed => return Ok(refusal(false)),
            }
        }
        let chosen = if fields.len() > 1 { review(cx, server, &content).await? } else { Some(0) };
        match chosen {
            Some(0) => return Ok(json!({"action": "accept", "content": content})),
            Some(1) => {}
            other => return Ok(refusal(other.is_some())),
        }
    }
}

async fn review(cx: &Context, server: &str, content: &Map<String, Value>) -> Result<Option<usize>> {
    let lines =
        content.iter().map(|(name, value)| text::line(&format!("{name}: {value}"), 500) + "\n");
    let question = Question::new(format!("Send this to the MCP server `{server}`?"));
    let question = question.detail(verbatim(&String::from_iter(lines)));
    pick(cx, question, &["Send", "Start again", "Decline"]).await
}
