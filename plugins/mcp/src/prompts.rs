//! Each prompt of a server as a slash command.

use futures::future::join_all;
use harness_mcp_contract::State;
use harness_mcp_contract::client::Request;
use harness_sdk::prelude::*;
use harness_sdk::text::typed_words;
use harness_seams::message::{Message, Part};
use harness_seams::questions::{Question, is_attended};
use harness_seams::slash::{Command, Reply};
use serde_json::Map;

use crate::content::{Content, blocks};
use crate::listing::{Argument, Prompt};
use crate::pool::Pool;
use crate::server::Server;
use crate::text::{self, at, items};
use crate::{request, spill};

pub async fn commands(cx: Context, pool: Arc<Pool>) -> Result<Vec<Command>> {
    let servers = pool.of(&cx)?;
    let is_unknown = |it: &&Arc<Server>| it.state() == State::Idle && it.catalog().is_none();
    let unknown = Vec::from_iter(servers.iter().filter(is_unknown));
    unknown.iter().for_each(|server| server.start());
    // A person can type the command again, and a script can't.
    if !unknown.is_empty() && !is_attended(&cx).await? {
        cx.unless_cancelled(join_all(unknown.iter().map(|server| server.known(&cx)))).await?;
    }
    let mut commands = Vec::new();
    for server in &servers {
        let Some(catalog) = server.catalog() else { continue };
        commands.extend(catalog.listing.prompts.iter().map(|prompt| command(&cx, server, prompt)));
    }
    Ok(commands)
}

fn command(cx: &Context, server: &Arc<Server>, prompt: &Prompt) -> Command {
    let help = match prompt.description.as_str() {
        "" => format!("A prompt of the MCP server `{}`", text::line(&server.name, 60)),
        description => description.into(),
    };
    let own = Arc::new((server.clone(), prompt.clone()));
    let handler = cx.handler(move |cx, rest: String| {
        let own = own.clone();
        async move { run(&cx, &own.0, &own.1, &rest).await }
    });
    Command::new(name(server, prompt), help, handler).arguments(usage(prompt))
}

fn name(server: &Server, prompt: &Prompt) -> String {
    let legal = |name: &str| name.replace(|it: char| !it.is_alphanumeric() && it != '_', "-");
    format!("{}:{}", legal(&server.name), legal(&prompt.name))
}

fn usage(prompt: &Prompt) -> String {
    let each = prompt.arguments.iter().map(|Argument { name, required, .. }| match required {
        true => name.clone(),
        false => format!("[{name}]"),
    });
    text::line(&Vec::from_iter(each).join(" "), 200)
}

async fn run(cx: &Context, server: &Arc<Server>, prompt: &Prompt, rest: &str) -> Result<Reply> {
    let command = format!("/{}", name(server, prompt));
    let misuse = |cause: String| {
        let usage = format!("write {command} {}", usage(prompt));
        Error::new(code::INVALID, format!("`{command}` {cause}")).remedy(usage.trim_end())
    };
    let mut given = assign(&prompt.arguments, rest)
        .map_err(|extra| misuse(format!("has no argument for `{extra}`")))?;
    for argument in prompt.arguments.iter().filter(|argument| argument.required) {
        if given.contains_key(&argument.name) {
            continue;
        }
        let name = text::line(&argument.name, 60);
        if !is_attended(cx).await? {
            return Err(misuse(format!("needs `{name}`")));
        }
        let question = format!("`{name}` for {command}? {}", argument.description);
        let Some(answer) = Question::new(question.trim_end()).ask(cx).await? else {
            return Ok("Nothing was sent.".into());
        };
        given.insert(argument.name.clone(), answer.text.into());
    }
    let request = Request::new("prompts/get", json!({"name": prompt.name, "arguments": given}));
    let result = request::send(cx, server, "", request).await?;
    let message = message(cx, server, items(&result, "messages")).await?;
    Ok(Reply::new().prompt(message.shown(format!("{command} {rest}").trim_end())))
}

/// `KEY=VALUE` goes by name. Other words fill the remaining arguments in order, and the last of those
/// takes the text that is left, as it was typed. Fails with what has no place.
fn assign(arguments: &[Argument], rest: &str) -> Result<Map<String, Value>, String> {
    let named = |word: &str| {
        let (key, value) = word.split_once('=')?;
        arguments.iter().any(|it| it.name == key).then(|| (key.to_owned(), Value::from(value)))
    };
    let (mut words, mut given, mut loose) =
        (Vec::from_iter(typed_words(rest)), Map::new(), Vec::new());
    while arguments.len() > 1
        && let Some((key, value)) = words.last().and_then(|(word, _)| named(word))
    {
        given.entry(key).or_insert(value);
        words.pop();
    }
    let end = words.last().map_or(0, |(_, place)| place.end);
    for (word, place) in words {
        if let Some((key, value)) = named(&word) {
            given.insert(key, value);
        } else if loose.len() + given.len() + 1 == arguments.len() && place.end < end {
            loose.push(rest[place.start..end].to_owned());
            break;
        } else {
            loose.push(word);
        }
    }
    let open = Vec::from_iter(arguments.iter().filter(|it| !given.contains_key(&it.name)));
    if let Some(extra) = loose.get(open.len()) {
        return Err(extra.clone());
    }
    given.extend(open.iter().zip(loose).map(|(it, value)| (it.name.clone(), value.into())));
    Ok(given)
}

/// One message of the user's. Words that the server gives the assistant are quoted, not put in its mouth.
async fn message(cx: &Context, server: &Server, messages: &[Value]) -> Result<Message> {
    if messages.is_empty() {
        return Err(Error::failed(format!(
            "the MCP server `{}` gave an empty prompt",
            server.name
        )));
    }
    let is_dialogue = messages.iter().any(|message| message["role"] == "assistant");
    let mut content = Content::new(cx);
    for message in messages {
        if is_dialogue {
            content.say(format!("[{}]", text::line(at(message, "role"), 20)));
        }
        for block in blocks(message) {
            content.add(block).await;
        }
    }
    let (text, media) = content.finish();
    let mut message = Message::user(spill::fit(cx, text, server.config.max_result_bytes).await);
    message.parts.extend(media.into_iter().map(Part::Media));
    Ok(message)
}
