//! A todo list that the agent keeps. It lives in the session's log, and nowhere else.

use harness_sdk::NoConfig;
use harness_sdk::prelude::*;
use harness_seams::agent::Pins;
use harness_seams::session::Session;
use harness_seams::session::events::{Progress, Todo, Todos};
use harness_seams::slash::Slash;
use harness_seams::tools::{Call, Output, Tool, Tools};

const MAX_ITEMS: usize = 50;
const MAX_CHARACTERS: usize = 300;

plugin! {
    name: "tool-todo",
    needs: [Session, Tools],
    declarative: true,
    adds: [
        Tool::new("todo", replace).read_only(),
        Slash::new("todos", "Show the agent's todo list", show).anytime(),
    ],
    start: async |cx: Context, _| {
        cx.contribute::<Pins>(&cx.handler(async |cx: Context, ()| pinned(&cx).await)).map(drop)
    },
}

/// Replace your todo list, which the user sees. Only for work of several steps; keep it current.
#[derive(Deserialize, JsonSchema)]
struct Args {
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    text: String,
    status: State,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Pending,
    InProgress,
    Completed,
}

impl Item {
    /// An item is one line, wherever it is shown.
    fn tidied(self) -> Result<Todo> {
        let words = self.text.split(|it: char| it.is_whitespace() || it.is_control());
        let text = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
        if !(1..=MAX_CHARACTERS).contains(&text.chars().count()) {
            return Err(refusal(format!("each `text` must have 1 to {MAX_CHARACTERS} characters")));
        }
        let status = match self.status {
            State::Pending => Progress::Pending,
            State::InProgress => Progress::InProgress,
            State::Completed => Progress::Completed,
        };
        Ok(Todo::new(text, status))
    }
}

async fn replace(call: Call, Args { items }: Args) -> Result<Output> {
    if items.len() > MAX_ITEMS {
        return Err(refusal(format!("it may have at most {MAX_ITEMS} items")));
    }
    let items = items.into_iter().map(Item::tidied).collect::<Result<Vec<_>>>()?;
    let summary = match items.iter().filter(|item| item.status == Progress::Completed).count() {
        _ if items.is_empty() => "cleared".into(),
        done => format!("{done} of {} done", items.len()),
    };
    call.service::<Session>().log(&Todos::new().items(items)).await?;
    Ok(Output::new(format!("Todo list: {summary}.")).details(json!({ "summary": summary })))
}

fn refusal(cause: String) -> Error {
    Error::new(code::INVALID, format!("The list is unchanged: {cause}."))
}

async fn show(cx: Context, _: Arc<NoConfig>, _: String) -> Result<String> {
    let items = standing(&cx).await?;
    Ok(if items.is_empty() { "The todo list is empty.".into() } else { lines(&items) })
}

/// A list that is done is not worth its tokens.
async fn pinned(cx: &Context) -> Result<String> {
    let items = standing(cx).await?;
    let is_done = items.iter().all(|item| item.status == Progress::Completed);
    Ok(if is_done { String::new() } else { format!("Your todo list:\n{}", lines(&items)) })
}

async fn standing(cx: &Context) -> Result<Vec<Todo>> {
    let list = cx.service::<Session>().standing_of::<Todos>().await?;
    Ok(list.map(|(_, list)| list.items).unwrap_or_default())
}

fn lines(items: &[Todo]) -> String {
    let line = |item: &Todo| match item.status {
        Progress::Completed => format!("[x] {}", item.text),
        Progress::InProgress => format!("[>] {} (in progress)", item.text),
        _ => format!("[ ] {}", item.text),
    };
    Vec::from_iter(items.iter().map(line)).join("\n")
}
