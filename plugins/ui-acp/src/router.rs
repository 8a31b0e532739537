//! `harness acp`: greets the editor, and passes each session's messages to its folder's process.

mod greeting;
mod launch;
mod stderr;
mod worker;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::Duration;

use agent_client_protocol::v1::schema::{ClientCapabilities, InitializeRequest};
use agent_client_protocol::{
    self as acp, Agent, Client, ConnectionTo, Lines, Responder, UntypedMessage, v1,
};
use futures::channel::mpsc;
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use parking_lot::Mutex;

use crate::failure::{invalid, not_open, respond};
use crate::outlet::Outlet;
use crate::wire;
use launch::Launch;
use worker::Worker;

const INTERRUPTED: u8 = 130;
/// How long the folders' processes may take to wind up.
const PATIENCE: Duration = Duration::from_secs(15);

struct Router {
    cx: Context,
    launch: Launch,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The editor's `initialize`, which each process gets too.
    hello: Option<InitializeRequest>,
    /// By real path. A process lasts while it has a session or a request.
    folders: HashMap<PathBuf, Weak<Worker>>,
    sessions: HashMap<String, Arc<Worker>>,
    /// Each process has a copy until it has ended.
    alive: Option<mpsc::Sender<()>>,
}

pub async fn main(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    if invocation.flags.contains_key(greeting::SETUP) {
        return greeting::set_up(&cx).await;
    }
    let (alive, mut all_gone) = mpsc::channel(0);
    let state = Mutex::new(State { alive: Some(alive), ..State::default() });
    let router = Arc::new(Router { cx: cx.clone(), launch: Launch::new(&cx).await?, state });
    let (serving, stop) = cx.cancellable()?;
    let output = Arc::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lines = Lines::new(wire::writer(&cx, &output, move || stop.cancel()), wire::lines(input)?);

    let (asked, told, waiting) = (router.clone(), router.clone(), cx.clone());
    let connection = Agent
        .v1()
        .on_receive_request(
            async move |request: UntypedMessage,
                        responder: v1::Responder,
                        editor: v1::ConnectionTo<Client>| {
                asked.route(&editor.into_raw(), request, responder.into_raw());
                Ok(())
            },
            acp::on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: UntypedMessage, _| {
                if notification.method == "session/cancel"
                    && let Ok(worker) = told.of_session(&notification)
                {
                    worker.notify(notification);
                }
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .connect_with(lines, async move |editor| {
            let _ = serving.unless_cancelled(editor.incoming_closed()).await;
            router.end();
            if waiting.timeout(PATIENCE, all_gone.next()).await.is_err() {
                eprintln!("warning: a folder's process had not ended after {PATIENCE:?}");
            }
            Ok(())
        });
    wire::quietly(connection).await?;
    Ok(if cx.is_cancelled() { INTERRUPTED } else { 0 })
}

impl Router {
    /// It never waits, so that messages go on in the order in which they came.
    fn route(
        self: &Arc<Self>,
        editor: &ConnectionTo<Client>,
        request: UntypedMessage,
        responder: Responder,
    ) {
        let worker = match request.method.as_str() {
            "initialize" => return respond(responder, self.greet(request.params)),
            "authenticate" => Err(invalid("there is nothing to sign in to here")
                .remedy("run `harness` in a terminal, which sets up a provider")),
            "session/new" | "session/load" | "session/resume" => self.of_folder(editor, &request),
            // Another folder's config might keep sessions elsewhere, but a lost one has none.
            "session/list" => self.of_folder(editor, &request).or_else(|_| self.at(editor, ".")),
            "session/prompt" | "session/close" => self.of_session(&request),
            "session/set_mode" | "session/set_config_option" => self.of_session(&request),
            _ => {
                let unknown = acp::Error::method_not_found().data(json!(request.method));
                return drop(responder.respond_with_error(unknown));
            }
        };
        let worker = match worker {
            Ok(worker) => worker,
            Err(error) => return respond(responder, Err::<(), _>(error)),
        };
        let (method, named) = (request.method.clone(), session_id(&request.params));
        let (router, editor, own) = (self.clone(), editor.clone(), worker.clone());
        worker.forward(request, responder, move |result| match (method.as_str(), named, result) {
            ("session/close", Some(id), _) => {
                own.stderr.forget(&id);
                router.state.lock().sessions.remove(&id);
            }
            ("session/new" | "session/load" | "session/resume", named, Some(result)) => {
                let Some(id) = session_id(result).or(named) else { return };
                let abilities = router.abilities();
                own.stderr.tell(Outlet { editor, abilities, session: id.clone().into() });
                router.state.lock().sessions.insert(id, own);
            }
            _ => {}
        });
    }

    fn greet(&self, params: Value) -> Result<impl Serialize + use<>> {
        let hello: InitializeRequest = serde_json::from_value(params)
            .map_err(|error| invalid(format!("`initialize` is malformed: {error}")))?;
        let response = greeting::answer(&hello.client_capabilities);
        self.state.lock().hello = Some(hello);
        Ok(response)
    }

    fn abilities(&self) -> Arc<ClientCapabilities> {
        let hello = &self.state.lock().hello;
        hello.as_ref().map(|hello| hello.client_capabilities.clone()).unwrap_or_default().into()
    }

    fn of_session(&self, message: &UntypedMessage) -> Result<Arc<Worker>> {
        let id = session_id(&message.params).ok_or_else(|| invalid("`sessionId` is missing"))?;
        self.state.lock().sessions.get(&id).cloned().ok_or_else(|| not_open(&id))
    }

    fn of_folder(
        &self,
        editor: &ConnectionTo<Client>,
        request: &UntypedMessage,
    ) -> Result<Arc<Worker>> {
        let cwd = request.params["cwd"].as_str().filter(|cwd| Path::new(cwd).is_absolute());
        self.at(editor, cwd.ok_or_else(|| invalid("`cwd` must be an absolute path"))?)
    }

    fn at(&self, editor: &ConnectionTo<Client>, folder: &str) -> Result<Arc<Worker>> {
        // With the dot, a file is refused too.
        let real = std::fs::canonicalize(format!("{folder}/.")).map_err(|error| {
            invalid(format!("cannot work in {folder}: {error}"))
                .remedy("open a folder that exists on the machine where the harness runs")
        })?;
        let mut state = self.state.lock();
        state.folders.retain(|_, worker| worker.upgrade().is_some_and(|it| it.is_running()));
        if let Some(worker) = state.folders.get(&real).and_then(Weak::upgrade) {
            return Ok(worker);
        }
        let hello = state.hello.clone().ok_or_else(|| invalid("`initialize` must come first"))?;
        let alive = state.alive.clone().ok_or_else(Error::cancelled)?;
        let worker = Arc::new(Worker::start(&self.cx, &self.launch, &real, editor, hello, alive)?);
        state.folders.insert(real, Arc::downgrade(&worker));
        Ok(worker)
    }

    fn end(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        state.folders.values().filter_map(Weak::upgrade).for_each(|worker| worker.end());
    }
}

fn session_id(message: &Value) -> Option<String> {
    message["sessionId"].as_str().map(Into::into)
}
