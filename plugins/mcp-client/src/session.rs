//! One run of rmcp's client over one transport: single requests, and answers to the server's.

use std::pin::pin;

use futures::stream::FuturesUnordered;
use harness_mcp_contract::auth::NEEDS_LOGIN;
use harness_mcp_contract::client::{REFUSED, Request};
use harness_sdk::prelude::*;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientNotification, ClientRequest, ClientResult,
    CustomRequest, CustomResult, ErrorCode, ErrorData, GetExtensions, Implementation,
    InitializeRequest, InitializedNotification, RequestMetaObject, ServerNotification,
    ServerRequest,
};
use rmcp::service::{
    NotificationContext, PeerRequestOptions, RequestContext, RequestHandle, serve_directly,
};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleClient, Service, ServiceError};
use tokio::sync::oneshot;

use crate::Unloading;
use crate::desk::{Desk, Errand, Note};
use crate::message::{self, RELAYED, excerpt};

#[derive(Clone)]
pub struct Session {
    pub desk: Arc<Desk>,
    /// What each request says of this client, in a revision that has no handshake.
    pub meta: Option<RequestMetaObject>,
    peer: Peer<RoleClient>,
}

/// Dropping it ends the session.
pub struct Line(pub Session);

impl Drop for Line {
    fn drop(&mut self) {
        self.0.desk.hang_up(Error::new(code::UNAVAILABLE, "the connection was closed"));
    }
}

impl Line {
    pub fn open(
        desk: Arc<Desk>,
        transport: impl Transport<RoleClient> + 'static,
        mut unloading: Unloading,
    ) -> Self {
        let running = serve_directly(Answers(desk.clone()), transport, None);
        let session = Session { desk: desk.clone(), meta: None, peer: running.peer().clone() };
        tokio::spawn(async move {
            let stop = running.cancellation_token();
            let mut stopped = pin!(running.waiting());
            tokio::select! {
                _ = &mut stopped => return desk.hang_up(broke_off()),
                () = desk.hung_up.cancelled() => {}
                _ = unloading.wait_for(Option::is_some) => {}
            }
            desk.hang_up(Error::new(code::UNAVAILABLE, "the MCP client was unloaded"));
            stop.cancel();
            let _ = stopped.await;
        });
        Self(session)
    }
}

pub fn client_info() -> Implementation {
    Implementation::new("harness", env!("CARGO_PKG_VERSION"))
}

pub fn declined() -> Value {
    json!({"action": "decline"})
}

fn broke_off() -> Error {
    Error::failed("the server closed the connection")
}

/// Tells the server if it is dropped before the answer.
struct Awaited(Option<RequestHandle<RoleClient>>, tokio::runtime::Handle);

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(handle) = self.0.take() {
            self.1.spawn(handle.cancel(Some("the caller gave up".into())));
        }
    }
}

impl Session {
    /// Sends one request, and passes on what the server says about it until its result.
    pub async fn ask(&self, cx: &Context, request: &Request) -> Result<Value> {
        if let Some(cause) = self.desk.cause() {
            return Err(cause.clone().recode(code::UNAVAILABLE));
        }
        let (errand, mut notes) = self.desk.begin(cx, request);
        let mut options = PeerRequestOptions::no_options();
        options.meta = self.meta.clone();
        let sending = self.peer.send_cancellable_request(typed(request, &errand)?, options);
        let mut handle = sending.await.map_err(|error| self.explain(error, &errand))?;
        let mut answer = std::mem::replace(&mut handle.rx, oneshot::channel().1);
        // An old server may not survive a cancel before its handshake.
        let is_greeting = matches!(&*request.method, "initialize" | "server/discover");
        let runtime = tokio::runtime::Handle::current();
        let mut awaited = Awaited((!is_greeting).then_some(handle), runtime);
        let mut questions = FuturesUnordered::new();
        let outcome = loop {
            tokio::select! {
                biased;
                Some(note) = notes.recv() => match (note, &request.progress) {
                    (Note::Progress(params), Some(show)) => drop(show.call(cx, &params).await),
                    (Note::Progress(_), None) => {}
                    (Note::Question(params, to), _) => questions.push(put(cx, request, params, to)),
                },
                outcome = &mut answer => break outcome,
                Some(()) = questions.next() => {}
            }
        };
        awaited.0 = None;
        let outcome = outcome.unwrap_or(Err(ServiceError::TransportClosed));
        outcome.map(message::unwrap).map_err(|error| self.explain(error, &errand))
    }

    pub async fn say_initialized(&self) -> Result<()> {
        let said = ClientNotification::InitializedNotification(InitializedNotification::default());
        let sent = self.peer.send_notification(said).await;
        sent.map_err(|_| self.desk.cause().cloned().unwrap_or_else(broke_off))
    }

    fn explain(&self, error: ServiceError, errand: &Errand) -> Error {
        if let ServiceError::McpError(error) = error
            && error.message == RELAYED
        {
            return refused(&error.data.unwrap_or_default());
        }
        let cause = errand.failure().or_else(|| self.desk.cause().cloned());
        match cause.unwrap_or_else(|| Error::failed("the server's answer broke off")) {
            cause if cause.is(NEEDS_LOGIN) && !errand.is_sent() => cause,
            cause if errand.is_sent() => cause.recode(code::UNKNOWN_OUTCOME),
            cause => cause.recode(code::UNAVAILABLE),
        }
    }
}

fn typed(request: &Request, errand: &Arc<Errand>) -> Result<ClientRequest> {
    let params = match &request.params {
        Value::Null => json!({}),
        params @ Value::Object(_) => params.clone(),
        _ => return Err(Error::new(code::INVALID, "a request's `params` must be an object")),
    };
    let mut typed = match &*request.method {
        // rmcp's HTTP transport repeats this one when a session expires.
        "initialize" => ClientRequest::InitializeRequest(InitializeRequest::new(
            serde_json::from_value(params)?,
        )),
        method => ClientRequest::CustomRequest(CustomRequest::new(method, Some(params))),
    };
    typed.extensions_mut().insert(errand.clone());
    Ok(typed)
}

fn refused(error: &Value) -> Error {
    let text = error["message"].as_str().or(error.as_str()).filter(|text| !text.is_empty());
    Error::new(REFUSED, excerpt(&text.map_or_else(|| error.to_string(), Into::into)))
        .details(json!({"code": error["code"], "data": error["data"]}))
}

/// The caller's answer to an `elicitation/create`.
pub async fn elicit(cx: &Context, request: &Request, params: &Value) -> Value {
    let Some(ask) = &request.elicit else { return declined() };
    ask.call(cx, params).await.unwrap_or_else(|_| json!({"action": "cancel"}))
}

/// The same, unless the server withdraws the question.
async fn put(cx: &Context, request: &Request, params: Value, mut to: oneshot::Sender<Value>) {
    tokio::select! {
        answer = elicit(cx, request, &params) => drop(to.send(answer)),
        () = to.closed() => {}
    }
}

struct Answers(Arc<Desk>);

impl Service<RoleClient> for Answers {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let mut request = match request {
            ServerRequest::CustomRequest(it) => it.params.unwrap_or_default()[RELAYED].take(),
            _ => Value::Null,
        };
        let params = request["params"].take();
        let result = match request["method"].as_str().unwrap_or_default() {
            "ping" => json!({}),
            "roots/list" => self.0.list_roots(),
            "elicitation/create" => {
                let asking = self.0.elicit(params, request["during"].as_u64());
                context.ct.run_until_cancelled(asking).await.flatten().unwrap_or_else(declined)
            }
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None)),
        };
        Ok(ClientResult::CustomResult(CustomResult(result)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), client_info())
    }
}
