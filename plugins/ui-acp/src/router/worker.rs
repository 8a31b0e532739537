//! The process that serves one folder.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::sync::OnceLock;
use std::time::Duration;

use agent_client_protocol::v1::schema::InitializeRequest;
use agent_client_protocol::{
    self as acp, Agent, Builder, Client, ConnectionTo, Lines, Responder, UntypedMessage,
};
use futures::FutureExt;
use futures::channel::{mpsc, oneshot};
use futures::future::ready;
use harness_sdk::prelude::*;

use super::launch::Launch;
use super::stderr::Stderr;
use crate::failure::respond;
use crate::wire;

/// A program that it has left running may keep its standard error open.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Dropping it ends the process.
pub struct Worker {
    connection: ConnectionTo<Agent>,
    pub stderr: Arc<Stderr>,
    /// Why it ended. It is set before any request fails for that.
    fate: Arc<OnceLock<Error>>,
}

/// A request that the process has yet to answer. If it never does, the editor is told why.
struct Owed {
    responder: Option<Responder>,
    fate: Arc<OnceLock<Error>>,
}

impl Worker {
    /// The protocol has a socket to itself, so nothing that a plugin prints can get into it.
    pub fn start(
        cx: &Context,
        launch: &Launch,
        folder: &Path,
        editor: &ConnectionTo<Client>,
        hello: InitializeRequest,
        alive: mpsc::Sender<()>,
    ) -> Result<Self> {
        let ((ours, theirs), (printed, printer)) = (UnixStream::pair()?, std::io::pipe()?);
        let mut command = launch.command(folder);
        command.stdin(OwnedFd::from(theirs)).stdout(printer.try_clone()?).stderr(printer);
        let child = command.spawn().map_err(|error| {
            Error::from(error)
                .context(format_args!("cannot start {}", command.get_program().display()))
                .remedy("if the harness was moved or updated, restart the agent in the editor")
        })?;
        let (stderr, fate) = (Arc::<Stderr>::default(), Arc::<OnceLock<Error>>::default());
        let ((following, silence), follower) = (oneshot::channel::<()>(), stderr.clone());
        std::thread::Builder::new().name("acp-stderr".into()).spawn(move || {
            follower.follow(printed);
            drop(following);
        })?;

        let (socket, record) = (Arc::new(File::from(OwnedFd::from(ours))), fate.clone());
        let ended = reap(cx.clone(), child, silence, stderr.clone(), folder.display().to_string());
        let ended = ended.map(move |error| drop(record.set(error))).into_stream();
        let incoming = wire::lines(socket.try_clone()?)?.chain(ended.filter_map(|()| ready(None)));
        let lines = Lines::new(wire::writer(cx, &socket, || {}), incoming);
        let (asked, told) = (editor.clone(), editor.clone());
        let relay = Builder::new(Client)
            .on_receive_request(
                async move |request: UntypedMessage, responder: Responder, _| {
                    let _ = asked.prepare_request(request).forward_response_to(responder);
                    Ok(())
                },
                acp::on_receive_request!(),
            )
            .on_receive_notification(
                async move |notification: UntypedMessage, _| {
                    // Its id means nothing to the editor. The crate sends one that does.
                    if !acp::is_cancel_request_notification(&notification) {
                        let _ = told.send_notification(notification);
                    }
                    Ok(())
                },
                acp::on_receive_notification!(),
            )
            .on_close(async move |_| {
                drop((alive, socket));
                Ok(())
            });
        let connection = editor.spawn_connection(relay, lines)?;
        connection.send_request(hello).detach();
        Ok(Self { connection, stderr, fate })
    }

    pub fn is_running(&self) -> bool {
        self.fate.get().is_none()
    }

    /// `then` gets a successful result just after the editor, and before the process's next message.
    pub fn forward(
        &self,
        request: UntypedMessage,
        responder: Responder,
        then: impl FnOnce(Option<&Value>) + Send + 'static,
    ) {
        let request = self.connection.prepare_request(request);
        let request = request.forward_cancellation_from(responder.cancellation());
        let mut owed = Owed { responder: Some(responder), fate: self.fate.clone() };
        let _ = request.on_receiving_result(move |result| {
            let is_answer = result.is_ok() || owed.fate.get().is_none();
            if let Some(responder) = owed.responder.take_if(|_| is_answer) {
                let _ = responder.respond_with_result(result.clone());
            }
            then(result.as_ref().ok());
            ready(Ok(()))
        });
    }

    pub fn notify(&self, notification: UntypedMessage) {
        let _ = self.connection.send_notification(notification);
    }

    pub fn end(&self) {
        let _ = UntypedMessage::new(wire::END, json!({})).map(|end| self.notify(end));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        if let Some(responder) = self.responder.take() {
            let error = self.fate.get().cloned().unwrap_or_else(Error::cancelled);
            respond(responder, Err::<(), _>(error));
        }
    }
}

/// Waits for its end, and words that for a request that it left unanswered.
async fn reap(
    cx: Context,
    mut child: Child,
    silence: oneshot::Receiver<()>,
    stderr: Arc<Stderr>,
    folder: String,
) -> Error {
    let status = cx.blocking(move || Ok(child.wait()?)).await;
    let _ = cx.timeout(LAST_WORDS, silence).await;
    let has_explained = status.as_ref().is_ok_and(|status| matches!(status.code(), Some(1 | 2)));
    match stderr.last_error().filter(|_| has_explained) {
        Some(error) => error.context(format_args!("cannot work in {folder}")),
        None => {
            let how = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            Error::failed(format!("the agent for {folder} has stopped ({how})"))
                .remedy("open the session again: its history is kept")
        }
    }
}
