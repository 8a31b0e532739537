//! Asks a server what it offers.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::{join, join3};
use harness_mcp_contract::client::{Connection, REFUSED, Request};
use harness_sdk::prelude::*;
use serde_json::value::{RawValue, to_raw_value};

use crate::text::{self, at, items};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 10_000;
const MAX_LIST_BYTES: usize = 32 << 20;
const MAX_SCHEMA_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;
const MAX_PROBLEMS: usize = 20;
pub const SUMMARY_CHARACTERS: usize = 200;
const METHOD_NOT_FOUND: i64 = -32601;

/// All that is known of a server while it is not running.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub revision: String,
    pub summary: String,
    /// By name, since some servers list them in another order each time.
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub has_resources: bool,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Schema,
    /// The server's own claim.
    pub read_only: bool,
}

/// Left as text, so that a start with a warm cache parses none.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema(Box<RawValue>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    pub description: String,
    pub required: bool,
}

/// The items of every page of a list.
#[derive(Default)]
pub struct Pages {
    pub items: Vec<Value>,
    /// The list went on, past a limit or in a circle.
    pub is_cut: bool,
}

/// Lists what is on one connection.
pub struct Lister {
    request: Handler<Request, Value>,
    capabilities: Value,
    revision: String,
    summary: String,
}

impl Schema {
    pub fn new(schema: &Value) -> Result<Self> {
        Ok(Self(to_raw_value(schema)?))
    }

    pub fn parse(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

/// The order of the keys does not count.
impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get() || self.parse() == other.parse()
    }
}

impl Lister {
    pub fn new(connection: &Connection) -> Self {
        let Connection { info, instructions, .. } = connection;
        let accounts = [at(info, "description"), instructions, at(info, "title")];
        let summary = accounts.into_iter().find(|it| !it.trim().is_empty()).unwrap_or_default();
        Self {
            request: connection.request.clone(),
            capabilities: connection.capabilities.clone(),
            revision: text::line(&connection.revision, 40),
            summary: text::line(summary, SUMMARY_CHARACTERS),
        }
    }

    /// Only the tools must be listed. The rest get `patience`, and else stay as in `last`; the flag
    /// says whether that happened.
    pub async fn list(
        &self,
        cx: &Context,
        last: &Listing,
        patience: Duration,
    ) -> Result<(Listing, bool)> {
        // A server that declares nothing at all may have tools all the same.
        let has_tools = self.has("tools") || !self.has("prompts") && !self.has("resources");
        let all = async |is_offered: bool, method, key| match is_offered {
            true => pages(method, key, MAX_ITEMS, |it| self.request.call(cx, &it)).await,
            false => Ok(Pages::default()),
        };
        let (tools, prompts, has_resources) = join3(
            all(has_tools, "tools/list", "tools"),
            cx.timeout(patience, all(self.has("prompts"), "prompts/list", "prompts")),
            cx.timeout(patience, self.has_resources(cx)),
        )
        .await;
        let is_partial = prompts.is_err() || has_resources.is_err();
        let mut problems = Vec::new();
        let tools = tools.map_err(|error| error.context("it did not list its tools"))?;
        let tools = sift(tools, "tool", tool, &mut problems);
        let prompts = match prompts.flatten() {
            Ok(prompts) => sift(prompts, "prompt", prompt, &mut problems),
            Err(_) => last.prompts.clone(),
        };
        problems.truncate(MAX_PROBLEMS);
        let listing = Listing {
            revision: self.revision.clone(),
            summary: self.summary.clone(),
            tools,
            prompts,
            has_resources: has_resources.unwrap_or(last.has_resources),
            problems,
        };
        Ok((listing, is_partial))
    }

    fn has(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    /// Some SDKs declare the capability for every server.
    async fn has_resources(&self, cx: &Context) -> bool {
        let has_any = async |method, key| {
            let page = self.request.call(cx, &Request::new(method, json!({}))).await;
            page.is_ok_and(|page| !items(&page, key).is_empty() || page["nextCursor"].is_string())
        };
        let both = join(
            has_any("resources/list", "resources"),
            has_any("resources/templates/list", "resourceTemplates"),
        );
        self.has("resources") && both.await != (false, false)
    }
}

/// Follows a list's cursors, for at most `most` items. A server without the method has none.
pub async fn pages<R: Future<Output = Result<Value>>>(
    method: &str,
    key: &str,
    most: usize,
    send: impl Fn(Request) -> R,
) -> Result<Pages> {
    let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
    let mut params = json!({});
    let is_cut = loop {
        let mut page = match send(Request::new(method, params)).await {
            Err(error) if is_missing(&error) && cursors.is_empty() => break false,
            page => page?,
        };
        bytes += page.to_string().len();
        if let Some(Value::Array(more)) = page.get_mut(key) {
            items.append(more);
        }
        let Some(cursor) = page["nextCursor"].as_str() else { break items.len() > most };
        let is_new = cursors.insert(cursor.to_owned());
        if !is_new || cursors.len() >= MAX_PAGES || items.len() >= most || bytes > MAX_LIST_BYTES {
            // Some servers end with `""`, and take it for no cursor: then all has been seen.
            break is_new || !cursor.is_empty();
        }
        params = json!({ "cursor": cursor });
    };
    items.truncate(most);
    Ok(Pages { items, is_cut })
}

fn is_missing(error: &Error) -> bool {
    error.is(REFUSED) && error.details["code"] == METHOD_NOT_FOUND
}

/// The items that can be read, once each and by name.
fn sift<T>(
    mut pages: Pages,
    noun: &str,
    read: fn(&Value) -> Result<T>,
    problems: &mut Vec<String>,
) -> Vec<T> {
    pages.items.sort_by(|one, other| at(one, "name").cmp(at(other, "name")));
    pages.items.dedup_by(|later, first| at(later, "name") == at(first, "name"));
    if pages.is_cut {
        let kept = pages.items.len();
        problems.push(format!("its list of {noun}s is too long or never ends; {kept} were kept"));
    }
    let readable = pages.items.iter().filter_map(|item| {
        let name = at(item, "name");
        let shown = text::line(name, 60);
        let problem = match name.len() {
            0 => format!("a {noun} with no name was left out"),
            1..=MAX_NAME_BYTES => match read(item) {
                Ok(item) => return Some(item),
                Err(error) => format!("the {noun} `{shown}` was left out: {error}"),
            },
            _ => format!("the {noun} `{shown}` was left out: its name is too long"),
        };
        problems.push(problem);
        None
    });
    readable.collect()
}

fn tool(item: &Value) -> Result<Tool> {
    let schema = match &item["inputSchema"] {
        Value::Null => Schema::new(&json!({"type": "object", "properties": {}}))?,
        schema => Schema::new(schema)?,
    };
    if schema.0.get().len() > MAX_SCHEMA_BYTES {
        return Err(Error::failed(format!("its schema is over {} KiB", MAX_SCHEMA_BYTES >> 10)));
    }
    let description = description(item);
    Ok(Tool {
        name: at(item, "name").into(),
        description: description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)].into(),
        schema,
        read_only: item["annotations"]["readOnlyHint"] == true,
    })
}

fn prompt(item: &Value) -> Result<Prompt> {
    let named = items(item, "arguments").iter().filter(|it| !at(it, "name").is_empty());
    let arguments = named.map(|argument| Argument {
        name: at(argument, "name").into(),
        description: text::line(description(argument), SUMMARY_CHARACTERS),
        required: argument["required"] == true,
    });
    Ok(Prompt {
        name: at(item, "name").into(),
        description: text::line(description(item), SUMMARY_CHARACTERS),
        arguments: arguments.collect(),
    })
}

fn description(item: &Value) -> &str {
    item["description"].as_str().unwrap_or(at(item, "title")).trim()
}
