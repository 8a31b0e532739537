//! JSON-RPC with one server, and what the server has said unasked.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use harness_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::config::Kind;
use crate::problems::{self, Problem};
use crate::{frames, text};

const MAX_UNSENT: usize = 1024;
const MAX_TRACKED: usize = 4096;
const METHOD_NOT_FOUND: i64 = -32601;
/// The request was cancelled by the server, or overtaken by a change.
const TRY_AGAIN: std::ops::RangeInclusive<i64> = -32802..=-32800;

#[derive(Default)]
pub struct State {
    pub is_initialized: bool,
    /// Why it is gone.
    pub ended: Option<String>,
    /// It gives diagnostics when it is asked.
    pub is_pulled: bool,
    /// It is pulled in a way of its own, and what it publishes is ignored.
    pub has_tsserver: bool,
    /// It relies on being told of changes to files that are not open.
    pub watches_files: bool,
    /// rust-analyzer's own word on whether it has loaded.
    pub is_quiescent: Option<bool>,
    /// Its word on what it could not load.
    pub ailment: Option<String>,
    /// It has given diagnostics. The first take longest, and many servers load only for them.
    pub is_warm: bool,
    progress: HashSet<String>,
    busy_since: Option<Instant>,
    /// By path.
    pub published: HashMap<String, Published>,
    /// How many times it has published.
    pub serial: u64,
    pub publishes_versions: bool,
}

pub struct Published {
    pub serial: u64,
    pub version: Option<u64>,
    pub problems: Vec<Problem>,
}

impl State {
    /// One that is pulled answers when it is ready, and pyright does not end all of its progress.
    pub fn is_loading(&self) -> bool {
        let is_idle = self.is_pulled || self.progress.is_empty();
        !self.is_initialized || !self.is_quiescent.unwrap_or(is_idle)
    }
}

pub struct Link {
    cx: Context,
    kind: Arc<Kind>,
    pub folders: Value,
    timeout: Duration,
    output: mpsc::Sender<Blob>,
    next_id: AtomicU64,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    pub state: watch::Sender<State>,
}

/// Cancels a request that is dropped before its answer.
struct Awaited<'a>(&'a Link, u64);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if self.0.awaited.lock().remove(&self.1).is_some() {
            self.0.notify("$/cancelRequest", json!({"id": self.1}));
        }
    }
}

impl Link {
    /// The receiver gives the bytes for the server's input.
    pub fn new(
        cx: Context,
        kind: Arc<Kind>,
        root: &str,
        timeout: Duration,
    ) -> (Self, mpsc::Receiver<Blob>) {
        let (output, input) = mpsc::channel(MAX_UNSENT);
        let folders = json!([{"uri": text::uri(root), "name": root.rsplit('/').next()}]);
        let (next_id, awaited, state) = Default::default();
        (Self { cx, kind, folders, timeout, output, next_id, awaited, state }, input)
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(call(method, params));
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let name = &self.kind.name;
        let tries = async {
            loop {
                let mut reply = self.exchange(call(method, params.clone())).await?;
                let error = &reply["error"];
                match error["code"].as_i64() {
                    None => return Ok(reply["result"].take()),
                    Some(METHOD_NOT_FOUND) => {
                        let cause = format!("{name} does not offer `{method}`.");
                        return Err(Error::new(code::UNSUPPORTED, cause));
                    }
                    Some(code) if TRY_AGAIN.contains(&code) => {
                        self.cx.sleep(Duration::from_millis(50)).await;
                    }
                    Some(_) => {
                        let message = text::clip(error["message"].as_str().unwrap_or("?"), 300);
                        return Err(Error::failed(format!("{name} failed: {message}")));
                    }
                }
            }
        };
        self.cx.timeout(self.timeout, tries).await.map_err(|_| {
            Error::new(code::TIMEOUT, format!("{name} did not answer in {:?}.", self.timeout))
        })?
    }

    async fn exchange(&self, mut request: Value) -> Result<Value> {
        let (id, (sender, reply)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.awaited.lock().insert(id, sender);
        let _awaited = Awaited(self, id);
        self.check()?;
        request["id"] = id.into();
        self.send(request);
        reply.await.or_else(|_| self.check().and(Err(Error::cancelled())))
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if let Err(mpsc::error::TrySendError::Full(_)) =
            self.output.try_send(frames::encode(&message))
        {
            self.end("it does not read its input".into());
        }
    }

    /// Fails if the server is gone.
    pub fn check(&self) -> Result<()> {
        let state = self.state.borrow();
        let Some(why) = &state.ended else { return Ok(()) };
        let name = &self.kind.name;
        Err(match state.is_initialized {
            true => Error::failed(format!("{name} has stopped: {why}")),
            false => {
                Error::failed(format!("{name} did not start: {why}")).remedy(self.kind.remedy())
            }
        })
    }

    pub fn end(&self, why: String) {
        self.state.send_modify(|state| state.ended = state.ended.take().or(Some(why)));
        self.awaited.lock().clear();
    }

    /// Whether `is_met` came true within `limit`. Fails if the server is gone.
    pub async fn until(&self, limit: Duration, is_met: impl Fn(&State) -> bool) -> Result<bool> {
        let mut states = self.state.subscribe();
        let waiting =
            async { states.wait_for(|it| it.ended.is_some() || is_met(it)).await.is_ok() };
        let was_met = self.cx.timeout(limit, waiting).await.is_ok();
        self.check().map(|()| was_met)
    }

    /// Whether it has loaded. Work that never ends is waited for only once.
    pub async fn until_loaded(&self) -> Result<bool> {
        // The server is ended if it does not answer within one timeout.
        self.until(self.timeout * 2, |state| state.is_initialized).await?;
        let busy_for = self.state.borrow().busy_since.map(|since| since.elapsed());
        let left = self.timeout.saturating_sub(busy_for.unwrap_or_default());
        self.until(left, |state| !state.is_loading()).await
    }

    pub fn receive(&self, message: Value) {
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            Some(method) if id.is_null() => self.state.send_modify(|it| hear(it, method, params)),
            Some(method) => self.send(match self.answer(method, params) {
                Some(result) => json!({"id": id, "result": result}),
                None => json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": method}}),
            }),
            None => {
                if let Some(asker) = id.as_u64().and_then(|id| self.awaited.lock().remove(&id)) {
                    let _ = asker.send(message);
                }
            }
        }
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let each = |key| params[key].as_array().into_iter().flatten();
        Some(match method {
            "workspace/configuration" => Value::from_iter(each("items").map(|item| {
                let keys = item["section"].as_str().unwrap_or_default().split_terminator('.');
                keys.fold(&self.kind.settings, |table, key| &table[key]).clone()
            })),
            "client/registerCapability" => {
                let has = |method| each("registrations").any(|it| it["method"] == method);
                self.state.send_modify(|state| {
                    state.is_pulled |= has("textDocument/diagnostic");
                    state.watches_files |= has("workspace/didChangeWatchedFiles");
                });
                Value::Null
            }
            "workspace/workspaceFolders" => self.folders.clone(),
            // Only the agent's tools change files.
            "workspace/applyEdit" => json!({"applied": false}),
            "client/unregisterCapability"
            | "window/showMessageRequest"
            | "window/workDoneProgress/create" => Value::Null,
            _ if method.ends_with("/refresh") => Value::Null,
            _ => return None,
        })
    }
}

fn call(method: &str, params: Value) -> Value {
    match params {
        Value::Null => json!({"method": method}),
        params => json!({"method": method, "params": params}),
    }
}

fn hear(state: &mut State, method: &str, params: &Value) {
    match (method, params["value"]["kind"].as_str()) {
        ("textDocument/publishDiagnostics", _) if !state.has_tsserver => {
            let Some(path) = text::path_of(&params["uri"]) else { return };
            let version = params["version"].as_u64();
            state.serial += 1;
            state.publishes_versions |= version.is_some();
            if state.published.len() < MAX_TRACKED || state.published.contains_key(&path) {
                let problems = problems::parse(&params["diagnostics"]);
                state.published.insert(path, Published { serial: state.serial, version, problems });
            }
        }
        ("$/progress", Some("begin")) if state.progress.len() < MAX_TRACKED => {
            state.progress.insert(params["token"].to_string());
        }
        ("$/progress", Some("end")) => drop(state.progress.remove(&params["token"].to_string())),
        ("experimental/serverStatus", _) => {
            state.is_quiescent = params["quiescent"].as_bool();
            let message = params["message"].as_str().filter(|_| params["health"] != "ok");
            state.ailment = message.map(|it| text::clip(it.lines().next().unwrap_or(it), 200));
        }
        _ => {}
    }
    state.busy_since = state.is_loading().then(|| state.busy_since.unwrap_or_else(Instant::now));
}
