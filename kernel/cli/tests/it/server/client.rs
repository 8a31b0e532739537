//! A client that speaks HTTP/1.0, so that a body simply runs to the end of its connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: Vec<(String, String)>,
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    body: BufReader<TcpStream>,
}

#[derive(Debug)]
pub struct Event {
    pub id: Option<String>,
    pub name: String,
    pub data: Value,
}

impl Client {
    pub fn new(address: &str, key: &str) -> Self {
        Self {
            address: address.into(),
            headers: vec![("authorization".into(), format!("Bearer {key}"))],
        }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| other != name);
        client.headers.push((name.into(), value.into()));
        client
    }

    /// One with a new key that has these rights.
    pub fn keyed(&self, rights: Value) -> Self {
        Self::new(&self.address, self.post("/api/keys", rights)["key"].as_str().unwrap())
    }

    /// `line` is the method and the path.
    pub fn raw(&self, line: &str, body: &[u8]) -> Response {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let length = ("content-length".to_owned(), body.len().to_string());
        let length = self.headers.iter().all(|(name, _)| *name != length.0).then_some(&length);
        let headers = String::from_iter(
            self.headers.iter().chain(length).map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        socket
            .write_all(&[format!("{line} HTTP/1.0\r\n{headers}\r\n").as_bytes(), body].concat())
            .unwrap();
        let (mut body, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(body.read_line(&mut head).unwrap(), 0, "{line}: no answer");
        }
        Response { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body }
    }

    pub fn send(&self, line: &str, body: Value) -> Response {
        self.with("content-type", "application/json")
            .raw(line, if body.is_null() { String::new() } else { body.to_string() }.as_bytes())
    }

    /// A part whose name has a dot is a file.
    pub fn upload(&self, path: &str, parts: &[(&str, &[u8])]) -> Response {
        let part = |(name, bytes): &(&str, &[u8])| {
            let names = if name.contains('.') {
                format!("file\"; filename=\"{name}")
            } else {
                name.to_string()
            };
            [
                format!("--cut\r\ncontent-disposition: form-data; name=\"{names}\"\r\n\r\n")
                    .as_bytes(),
                bytes,
                b"\r\n",
            ]
            .concat()
        };
        let body = [parts.iter().flat_map(part).collect(), b"--cut--\r\n".to_vec()].concat();
        self.with("content-type", "multipart/form-data; boundary=cut")
            .raw(&format!("POST {path}"), &body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), Value::Null).json(200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.send(&format!("POST {path}"), body).json(200)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.send(&format!("DELETE {path}"), Value::Null).json(200)
    }

    #[track_caller]
    pub fn chat(&self, text: &str, context: Value) -> Value {
        self.post("/api/chat", json!({ "text": text, "context": context }))
    }

    pub fn stream(&self, mut body: Value) -> Response {
        body["context"]["outputMode"] = "streaming".into();
        self.send("POST /api/chat", body)
    }

    pub fn follow(&self, session: &str) -> Response {
        self.with("accept", "text/event-stream")
            .raw(&format!("GET /api/sessions/{session}/events"), b"")
    }
}

impl Response {
    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        let (found, text) = (self.status, self.text());
        assert_eq!(found, status, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    /// Asserts the one form of errors, and that its message or remedy has `part`.
    #[track_caller]
    pub fn fails(self, status: u16, part: &str) -> Value {
        let error = self.json(status)["error"].take();
        assert!(error["code"].is_string() && error["retryable"].is_boolean(), "{error}");
        assert!(format!("{} {}", error["message"], error["remedy"]).contains(part), "{error}");
        error
    }

    /// The events up to and with the first of this name.
    #[track_caller]
    pub fn until(&mut self, name: &str) -> Vec<Event> {
        let mut all = Vec::new();
        for event in self.by_ref() {
            all.push(event);
            if all.last().unwrap().name == name {
                return all;
            }
        }
        panic!("no `{name}` came: {all:?}");
    }

    #[track_caller]
    pub fn next_of(&mut self, name: &str) -> Value {
        self.until(name).pop().unwrap().data
    }

    #[track_caller]
    pub fn session(&mut self) -> String {
        self.next_of("session")["sessionId"].as_str().unwrap().into()
    }
}

impl Iterator for Response {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let (mut id, mut name) = (None, String::new());
        for line in self.body.by_ref().lines().map_while(Result::ok) {
            match line.split_once(": ") {
                Some(("id", value)) => id = Some(value.into()),
                Some(("event", value)) => name = value.into(),
                Some(("data", json)) => {
                    return Some(Event { id, name, data: serde_json::from_str(json).unwrap() });
                }
                _ => {}
            }
        }
        None
    }
}

/// The text of the deltas among `events`.
pub fn written(events: &[Event]) -> String {
    events
        .iter()
        .filter(|it| it.name == "assistant/delta")
        .map(|it| it.data["data"]["text"].as_str().unwrap())
        .collect()
}
