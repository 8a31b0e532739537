//! What a client sent.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead};

use serde_json::Value;

use super::{Wire, history};

/// One request to a [`ModelServer`](super::ModelServer).
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// `POST`, `GET` and so on.
    pub method: String,
    /// The path and query; the whole URL if the client took the server for a proxy.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The body as it was sent.
    pub raw: Vec<u8>,
    /// The body, or null if it is not JSON.
    pub body: Value,
    /// Which connection it came on, counted from 0.
    pub connection: usize,
    messages: Vec<Value>,
}

impl Request {
    pub(crate) fn new(
        method: String,
        path: String,
        headers: BTreeMap<String, String>,
        raw: Vec<u8>,
    ) -> Self {
        let body = serde_json::from_slice(&raw).unwrap_or_default();
        let messages = history::as_chat(Wire::at(&path), &body);
        Self { method, path, headers, raw, body, connection: 0, messages }
    }

    /// The protocol that its path names.
    pub fn wire(&self) -> Wire {
        Wire::at(&self.path)
    }

    /// The header with this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The messages, the system prompt included, as chat completions would have them.
    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<String> {
        let tools = items(&self.body["tools"]).iter();
        tools.map(|tool| text(&tool.get("function").unwrap_or(tool)["name"])).collect()
    }

    /// The contents of the messages with this role, oldest first.
    pub fn contents(&self, role: &str) -> Vec<String> {
        let messages = self.messages().iter().filter(|message| message["role"] == role);
        messages.map(|message| text(&message["content"])).collect()
    }

    /// The contents of all tool messages, oldest first.
    pub fn results(&self) -> Vec<String> {
        self.contents("tool")
    }

    /// The system prompt, or nothing.
    pub fn system(&self) -> String {
        self.contents("system").join("\n")
    }

    /// The connection's next request, or `None` if the client has closed it.
    pub(super) fn read(reader: &mut impl BufRead, connection: usize) -> io::Result<Option<Self>> {
        let mut lines = reader.lines();
        let Some(first) = lines.next().transpose()? else { return Ok(None) };
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = BTreeMap::new();
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let mut raw = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut raw)?;
        Ok(Some(Self { connection, ..Self::new(method, path, headers, raw) }))
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {}", self.method, self.path, String::from_utf8_lossy(&self.raw))
    }
}

pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
