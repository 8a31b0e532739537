//! `harness acp serve`: the sessions of the folder that this process was composed for.

mod list;
mod reload;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use agent_client_protocol::v1::schema::{ClientCapabilities, ClientRequest, SessionId};
use agent_client_protocol::{
    self as acp, Agent, Builder, Client, ConnectionTo, JsonRpcMessage, Lines, Responder,
    UntypedMessage,
};
use futures::channel::mpsc::{self, UnboundedSender};
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use parking_lot::Mutex;

use crate::conversation::{self, Joining, Wish};
use crate::failure::{invalid, not_open, respond};
use crate::outlet::Outlet;
use crate::wire;
pub use reload::{Reloads, Shift};

/// What its conversations share.
pub struct Folder {
    pub root: Context,
    pub reloads: Reloads,
    editor: ConnectionTo<Client>,
    abilities: Mutex<Arc<ClientCapabilities>>,
    /// `None` once the end has come.
    sessions: Mutex<Option<HashMap<SessionId, UnboundedSender<Wish>>>>,
    /// It goes with the last task that has the folder.
    _alive: mpsc::Sender<()>,
}

type Message = (UntypedMessage, Option<Responder>);

pub async fn main(cx: Context, _: Arc<NoConfig>, _: Invocation) -> Result<u8> {
    let socket = take_socket()?;
    let output = Arc::new(socket.try_clone()?);
    let lines = Lines::new(wire::writer(&cx, &output, || {}), wire::lines(socket)?);
    let (requests, messages) = mpsc::unbounded::<Message>();
    let notifications = requests.clone();
    let connection = Builder::new(Agent)
        .on_receive_request(
            async move |request: UntypedMessage, responder: Responder, _| {
                let _ = requests.unbounded_send((request, Some(responder)));
                Ok(())
            },
            acp::on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: UntypedMessage, _| {
                let _ = notifications.unbounded_send((notification, None));
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .connect_with(lines, async move |editor| {
            serve(cx, editor, messages).await;
            Ok(())
        });
    wire::quietly(connection).await?;
    Ok(0)
}

/// The router's socket comes as standard input, where a plugin or its child could read it.
fn take_socket() -> Result<File> {
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if !socket.metadata()?.file_type().is_socket() {
        return Err(Error::config("`acp serve` is for `harness acp` to start")
            .remedy("have the editor run `harness acp`"));
    }
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket)
}

async fn serve(
    root: Context,
    editor: ConnectionTo<Client>,
    messages: mpsc::UnboundedReceiver<Message>,
) {
    let (_alive, mut all_gone) = mpsc::channel(0);
    let folder = Arc::new(Folder {
        root: root.clone(),
        reloads: Reloads::default(),
        editor: editor.clone(),
        abilities: Mutex::default(),
        sessions: Mutex::new(Some(HashMap::new())),
        _alive,
    });
    let gone = Box::pin(root.unless_cancelled(editor.incoming_closed()));
    let mut messages = messages.take_until(gone);
    while let Some((message, responder)) = messages.next().await {
        match (responder, message.method.as_str()) {
            (Some(responder), method) => {
                match ClientRequest::parse_message(method, &message.params) {
                    Ok(request) => folder.take(request, responder),
                    Err(error) => drop(responder.respond_with_error(error)),
                }
            }
            (None, "session/cancel") => {
                let id = SessionId::new(message.params["sessionId"].as_str().unwrap_or_default());
                let _ = folder.pass(&id, Wish::Cancel);
            }
            (None, wire::END) => break,
            (None, _) => {}
        }
    }
    // A conversation ends when its wishes do.
    *folder.sessions.lock() = None;
    drop(folder);
    all_gone.next().await;
}

impl Folder {
    fn take(self: &Arc<Self>, request: ClientRequest, responder: Responder) {
        let (id, wish) = match request {
            ClientRequest::InitializeRequest(hello) => {
                *self.abilities.lock() = hello.client_capabilities.into();
                return drop(responder.respond(json!({ "protocolVersion": 1 })));
            }
            ClientRequest::ListSessionsRequest(request) => {
                return self.spawn(move |folder| async move {
                    respond(responder, list::page(&folder.root, request).await);
                });
            }
            ClientRequest::NewSessionRequest(request) => {
                let joining = Joining { servers: request.mcp_servers, replays: false, responder };
                return self.spawn(move |folder| conversation::hold(folder, None, joining));
            }
            ClientRequest::LoadSessionRequest(request) => {
                let joining = Joining { servers: request.mcp_servers, replays: true, responder };
                (request.session_id, Wish::Join(joining))
            }
            ClientRequest::ResumeSessionRequest(request) => {
                let joining = Joining { servers: request.mcp_servers, replays: false, responder };
                (request.session_id, Wish::Join(joining))
            }
            ClientRequest::PromptRequest(request) => {
                (request.session_id, Wish::Prompt(request.prompt, responder))
            }
            ClientRequest::SetSessionModeRequest(request) => {
                (request.session_id, Wish::Mode(request.mode_id.to_string(), responder))
            }
            ClientRequest::SetSessionConfigOptionRequest(request) => {
                let value = request.value.as_value_id().map(ToString::to_string);
                let (name, value) = (request.config_id.to_string(), value.unwrap_or_default());
                (request.session_id, Wish::Set { name, value, responder })
            }
            ClientRequest::CloseSessionRequest(request) => {
                (request.session_id, Wish::Close(responder))
            }
            _ => return respond(responder, Err::<(), _>(invalid("this method is not served"))),
        };
        match self.pass(&id, wish) {
            Some(Wish::Join(joining)) => {
                self.spawn(move |folder| conversation::hold(folder, Some(id), joining));
            }
            Some(wish) => wish.refuse(not_open(&id.0)),
            None => {}
        }
    }

    /// Gives the wish back if no conversation holds that session.
    fn pass(&self, id: &SessionId, wish: Wish) -> Option<Wish> {
        match self.sessions.lock().as_ref().and_then(|sessions| sessions.get(id)) {
            Some(wishes) => wishes.unbounded_send(wish).err().map(|error| error.into_inner()),
            None => Some(wish),
        }
    }

    fn spawn<R>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> R)
    where
        R: Future<Output = ()> + Send + 'static,
    {
        let task = task(self.clone());
        self.root.spawn(async move {
            task.await;
            Ok(())
        });
    }

    /// Where a session's updates go, and where its wishes come from until that is dropped.
    pub fn admit(&self, id: &str) -> (Outlet, mpsc::UnboundedReceiver<Wish>) {
        let ((sender, wishes), session) = (mpsc::unbounded(), SessionId::new(id));
        if let Some(sessions) = &mut *self.sessions.lock() {
            sessions.retain(|_, wishes| !wishes.is_closed());
            sessions.insert(session.clone(), sender);
        }
        let abilities = self.abilities.lock().clone();
        (Outlet { editor: self.editor.clone(), abilities, session }, wishes)
    }
}
