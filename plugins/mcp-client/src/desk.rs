//! What one connection's parts share: its open requests, its events, and why it ended.

use std::collections::{BTreeMap, VecDeque};
use std::mem::discriminant;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{OnceLock, Weak};

use harness_mcp_contract::client::{Event, Request};
use harness_sdk::prelude::*;
use harness_seams::scope::SESSION;
use parking_lot::Mutex;
use rmcp::model::ServerJsonRpcMessage;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::message;

/// Beyond this many unread events, or notes for one request, logs and progress are dropped.
const BACKLOG: usize = 256;

#[derive(Default)]
pub struct Desk {
    /// The folders to name when asked.
    pub roots: Vec<String>,
    /// Cancelled when this side ends the connection.
    pub hung_up: CancellationToken,
    /// Told when the server accepts a subscription.
    pub subscribed: Notify,
    cause: OnceLock<Error>,
    events: Mutex<VecDeque<Event>>,
    has_events: Notify,
    errands: Mutex<BTreeMap<u64, Weak<Errand>>>,
    count: AtomicU64,
}

/// One open request.
pub struct Errand {
    pub number: u64,
    pub method: String,
    pub input_schema: Value,
    wants_progress: bool,
    /// The session whose person can be asked, if any can.
    answerer: Option<String>,
    notes: mpsc::Sender<Note>,
    is_sent: AtomicBool,
    failure: Mutex<Option<Error>>,
}

/// What a server says about a request before its result.
pub enum Note {
    Progress(Value),
    Question(Value, oneshot::Sender<Value>),
}

impl Errand {
    pub fn progress_token(&self) -> Option<Value> {
        self.wants_progress.then(|| self.number.into())
    }

    pub fn set_sent(&self, is_sent: bool) {
        self.is_sent.store(is_sent, Ordering::SeqCst);
    }

    pub fn is_sent(&self) -> bool {
        self.is_sent.load(Ordering::SeqCst)
    }

    /// Keeps the cause, which rmcp would turn into text.
    pub fn set_failure(&self, error: Error) {
        *self.failure.lock() = Some(error);
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }
}

impl Desk {
    pub fn new(roots: Vec<String>) -> Arc<Self> {
        Arc::new(Self { roots, ..Self::default() })
    }

    /// The errand is open until the receiver is dropped.
    pub fn begin(&self, cx: &Context, request: &Request) -> (Arc<Errand>, mpsc::Receiver<Note>) {
        let (notes, receiver) = mpsc::channel(BACKLOG);
        let session = |_| cx.label(SESSION).unwrap_or_default();
        let errand = Arc::new(Errand {
            number: self.count.fetch_add(1, Ordering::Relaxed) + 1,
            method: request.method.clone(),
            input_schema: request.input_schema.clone(),
            wants_progress: request.progress.is_some(),
            answerer: request.elicit.as_ref().map(session),
            notes,
            is_sent: AtomicBool::new(false),
            failure: Mutex::default(),
        });
        let mut errands = self.errands.lock();
        errands.retain(|_, errand| errand.strong_count() > 0);
        errands.insert(errand.number, Arc::downgrade(&errand));
        (errand, receiver)
    }

    /// Takes in a line, body or event, and gives what rmcp must see of it. Notifications are dealt
    /// with here, since rmcp would let a result overtake them.
    pub fn hear(&self, text: &str, during: Option<&Errand>) -> Vec<ServerJsonRpcMessage> {
        let messages = message::parse(text);
        if messages.is_empty() {
            self.log(text);
        }
        let pass_on = |message: Value| match (message["method"].as_str(), &message["id"]) {
            (Some("notifications/cancelled"), _) => serde_json::from_value(message).ok(),
            (Some(method), Value::Null) => {
                self.note(method, &message["params"]);
                None
            }
            (None, Value::Null) => {
                self.log(&message.to_string());
                None
            }
            _ => message::wrap(message, during),
        };
        messages.into_iter().filter_map(pass_on).collect()
    }

    fn note(&self, method: &str, params: &Value) {
        match method.strip_prefix("notifications/").unwrap_or_default() {
            "tools/list_changed" => self.tell(Event::ToolsChanged),
            "prompts/list_changed" => self.tell(Event::PromptsChanged),
            "resources/list_changed" => self.tell(Event::ResourcesChanged),
            "subscriptions/acknowledged" => self.subscribed.notify_one(),
            "message" => {
                let (level, data) = (params["level"].as_str().unwrap_or("info"), &params["data"]);
                let text = data.as_str().map_or_else(|| data.to_string(), Into::into);
                self.log(&format!("{level}: {text}"));
            }
            "progress" => {
                let token = &params["progressToken"];
                let number = token.as_u64().or_else(|| token.as_str()?.parse().ok());
                if let Some(errand) = number.and_then(|it| self.errands.lock().get(&it)?.upgrade())
                {
                    let _ = errand.notes.try_send(Note::Progress(params.clone()));
                }
            }
            _ => {}
        }
    }

    /// Passes a question to the call that caused it. Where the transport doesn't say which that is,
    /// the newest gets it, unless it might then reach the wrong session.
    pub async fn elicit(&self, params: Value, during: Option<u64>) -> Option<Value> {
        let mut open: Vec<_> = self.errands.lock().values().filter_map(Weak::upgrade).collect();
        open.retain(|it| it.answerer.is_some() && !it.notes.is_closed());
        open.retain(|it| during.is_none_or(|number| number == it.number));
        let newest = open.pop()?;
        if open.iter().any(|other| other.answerer != newest.answerer) {
            self.log("a question was declined: calls of several sessions could have caused it");
            return None;
        }
        let (sender, answer) = oneshot::channel();
        newest.notes.send(Note::Question(params, sender)).await.ok()?;
        Some(answer.await.unwrap_or_else(|_| json!({"action": "cancel"})))
    }

    /// The result of `roots/list`.
    pub fn list_roots(&self) -> Value {
        let roots = self.roots.iter().filter_map(|folder| {
            let uri = url::Url::from_file_path(folder).ok()?;
            Some(json!({"uri": uri.as_str(), "name": folder.rsplit('/').next()}))
        });
        json!({"roots": Vec::from_iter(roots)})
    }

    pub fn log(&self, text: &str) {
        if !text.trim().is_empty() {
            self.tell(Event::Logged { line: message::excerpt(text) });
        }
    }

    /// For when changes may have gone unheard.
    pub fn doubt_lists(&self) {
        for event in [Event::ToolsChanged, Event::PromptsChanged, Event::ResourcesChanged] {
            self.tell(event);
        }
    }

    /// Says why the connection is over. The first cause stands.
    pub fn end(&self, error: Error) {
        self.tell(Event::Closed { error: self.cause.get_or_init(|| error).clone() });
    }

    pub fn hang_up(&self, error: Error) {
        self.end(error);
        self.hung_up.cancel();
    }

    pub fn cause(&self) -> Option<&Error> {
        self.cause.get()
    }

    fn tell(&self, event: Event) {
        let mut events = self.events.lock();
        let is_needless = match event {
            Event::Logged { .. } => events.len() >= BACKLOG,
            _ => events.iter().any(|unread| discriminant(unread) == discriminant(&event)),
        };
        if !is_needless {
            events.push_back(event);
            self.has_events.notify_one();
        }
    }

    /// For the one reader.
    pub async fn next_event(&self) -> Event {
        loop {
            if let Some(event) = self.events.lock().pop_front() {
                return event;
            }
            self.has_events.notified().await;
        }
    }
}
