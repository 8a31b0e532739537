//! One server's process, from its start to its end.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::select;
use harness_sdk::prelude::*;
use harness_seams::shell::{Event, Exit, Run, Shell};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::config::{Config, Kind};
use crate::desk::Desk;
use crate::frames::Decoder;
use crate::link::Link;
use crate::{confine, text, tsserver};

/// How long a server has to leave by itself.
const FAREWELL: Duration = Duration::from_millis(500);
const STDERR_KEPT: usize = 2048;

pub struct Server {
    /// Its own: confined, and in no session.
    pub cx: Context,
    pub kind: Arc<Kind>,
    pub root: String,
    pub link: Link,
    pub desk: tokio::sync::Mutex<Desk>,
    /// Its last check took longer than an edit waits.
    pub is_slow: AtomicBool,
    pub began: Instant,
    used: Mutex<Instant>,
    is_dismissed: AtomicBool,
    dismissal: Notify,
}

impl Server {
    /// Returns at once. The process starts in the background.
    pub fn start(cx: Context, kind: Arc<Kind>, root: String, config: &Config) -> Arc<Self> {
        let (link, input) = Link::new(cx.clone(), kind.clone(), &root, config.timeout());
        let (desk, is_slow, is_dismissed, dismissal) = Default::default();
        let (began, used) = (Instant::now(), Mutex::new(Instant::now()));
        let server =
            Self { cx, kind, root, link, desk, is_slow, began, used, is_dismissed, dismissal };
        let (server, idle) = (Arc::new(server), config.idle());
        let own = server.clone();
        server.cx.spawn(async move {
            // Whichever ends first drops the other, and dropping the events ends the process.
            let ending = async {
                select(pin!(own.listen(input)), pin!(own.attend(idle))).await.factor_first().0
            };
            own.link.end(ending.await.unwrap_or_else(|error| error.message.clone()));
            Ok(())
        });
        server
    }

    pub fn touch(&self) {
        *self.used.lock() = Instant::now();
    }

    pub fn unused_for(&self) -> Duration {
        self.used.lock().elapsed()
    }

    pub fn dismiss(&self) {
        if self.is_running() {
            self.is_dismissed.store(true, Ordering::Relaxed);
            self.dismissal.notify_one();
        }
    }

    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(Ordering::Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        let state = self.link.state.borrow();
        state.is_warm && !state.is_loading()
    }

    pub fn is_running(&self) -> bool {
        !self.is_dismissed() && self.link.state.borrow().ended.is_none()
    }

    /// Runs the process, and says how it ended.
    async fn listen(&self, mut input: mpsc::Receiver<Blob>) -> Result<String> {
        let input = futures::stream::poll_fn(move |task| input.poll_recv(task)).map(Ok);
        let run = Run::new(&self.kind.command).folder(&self.root).split_stderr(true);
        let run = run.env(confine::environment(&self.cx, &self.kind, &self.root));
        let run = run.stdin(self.cx.stream(input));
        let mut events = self.cx.service::<Shell>().run(run).await?.events;
        let (mut decoder, mut stderr) = (Decoder::default(), Vec::new());
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Output { bytes } => {
                    decoder.push(&bytes)?.into_iter().for_each(|it| self.link.receive(it));
                }
                Event::Stderr { bytes } => {
                    stderr.extend_from_slice(&bytes);
                    stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
                }
                Event::Exit(exit) => return Ok(describe(&exit, &stderr)),
                _ => {}
            }
        }
        Ok("it was lost".into())
    }

    /// Greets the server, and takes leave once it is idle or dismissed.
    async fn attend(&self, idle: Duration) -> Result<String> {
        let serving = async {
            self.initialize().await?;
            while let Some(left) = idle.checked_sub(self.unused_for()) {
                self.link.until(left, |_| false).await?;
                if self.desk.try_lock().is_err() {
                    self.touch();
                }
            }
            self.dismiss();
            Ok::<_, Error>(())
        };
        let dismissed = async {
            self.dismissal.notified().await;
            Ok(())
        };
        select(pin!(serving), pin!(dismissed)).await.factor_first().0?;
        let leaving = async {
            let _ = self.link.request("shutdown", Value::Null).await;
            self.link.notify("exit", Value::Null);
            std::future::pending::<()>().await;
        };
        let _ = self.cx.timeout(FAREWELL, leaving).await;
        Ok("it was told to".into())
    }

    async fn initialize(&self) -> Result<()> {
        let capabilities = json!({
            "general": {"positionEncodings": ["utf-16"]},
            "window": {"workDoneProgress": true},
            "workspace": {
                "configuration": true,
                "workspaceFolders": true,
                "didChangeWatchedFiles": {"dynamicRegistration": true},
                "symbol": {},
            },
            "textDocument": {
                "synchronization": {"didSave": true},
                "publishDiagnostics": {"versionSupport": true},
                "diagnostic": {"dynamicRegistration": true},
                "definition": {"linkSupport": true},
                "references": {},
                "hover": {"contentFormat": ["markdown", "plaintext"]},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
            },
            "experimental": {"serverStatusNotification": true},
        });
        let params = json!({
            // Our own would mean nothing in a sandbox or on another machine.
            "processId": null,
            "clientInfo": {"name": "harness"},
            "rootUri": text::uri(&self.root),
            "workspaceFolders": self.link.folders,
            "initializationOptions": self.kind.options,
            "capabilities": capabilities,
        });
        let answer = self.link.request("initialize", params).await?;
        self.link.notify("initialized", json!({}));
        if !self.kind.settings.is_null() {
            let params = json!({"settings": self.kind.settings});
            self.link.notify("workspace/didChangeConfiguration", params);
        }
        self.link.state.send_modify(|state| {
            state.is_initialized = true;
            state.has_tsserver = tsserver::is_offered(&answer["capabilities"]);
            state.is_pulled |=
                state.has_tsserver || answer["capabilities"]["diagnosticProvider"].is_object();
            // Until it has said so, it would answer as if the project were empty.
            if answer["serverInfo"]["name"] == "rust-analyzer" {
                state.is_quiescent.get_or_insert(false);
            }
        });
        Ok(())
    }
}

fn describe(exit: &Exit, stderr: &[u8]) -> String {
    let how = match (exit.code, &exit.signal) {
        (Some(code), _) => format!("it exited with status {code}"),
        (None, signal) => format!("it was killed by {}", signal.as_deref().unwrap_or("a signal")),
    };
    let stderr = String::from_utf8_lossy(stderr);
    let lines = Vec::from_iter(stderr.lines().filter(|line| !line.trim().is_empty()));
    let complaint = lines.iter().rfind(|line| line.to_lowercase().contains("error"));
    match complaint.or(lines.last()) {
        Some(line) => format!("{how} ({})", text::clip(line, 300)),
        None => how,
    }
}
