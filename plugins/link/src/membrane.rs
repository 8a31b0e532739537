//! Stands between the callers here and the far side, which is not trusted.
//!
//! Every handler and stream that crosses is wrapped, at any depth. One of ours runs under the scope
//! of the call that handed it over, whatever scope the far side names, and only while something of
//! that call is still held here: what is open after that is cancelled. One of theirs tells of a lost
//! link as an unknown outcome.

use std::sync::Weak;

use futures::FutureExt;
use futures::future::select;
use harness_sdk::abi::{self, CallContext, CallState, Envelope, Failure, FfiFuture, Reply};
use harness_sdk::prelude::*;
use harness_seams::scope::WRITER;
use tokio_util::sync::CancellationToken;

use crate::connection::Fate;

#[derive(Clone)]
pub struct Membrane(Fate);

/// A call to the far side. Its future holds it, and so do the streams and handlers of its answer.
struct Errand {
    membrane: Membrane,
    context: CallContext,
    /// Cancelled when this is dropped.
    ended: CancellationToken,
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Membrane {
    pub fn new(fate: Fate) -> Self {
        Self(fate)
    }

    pub fn fate(&self) -> &Fate {
        &self.0
    }

    /// Wraps a far handler.
    pub fn service(&self, far: abi::Handler) -> abi::Handler {
        let membrane = self.clone();
        abi::Handler::new(move |context, method, request| {
            let errand = Errand::new(membrane.clone(), context);
            let (far, method) = (far.clone(), method.to_owned());
            FfiFuture::new(async move {
                let request = outward(&Arc::downgrade(&errand), request);
                let reply = match errand.context_to_show() {
                    Ok(context) => far.call(context, &method, request).await,
                    Err(failure) => Err(failure).into(),
                };
                errand.receive(reply).await
            })
        })
    }
}

impl Errand {
    fn new(membrane: Membrane, context: CallContext) -> Arc<Self> {
        Arc::new(Self { membrane, context, ended: CancellationToken::new() })
    }

    /// The token that lets a call write the log is of no use there.
    fn context_to_show(&self) -> Result<CallContext, Failure> {
        self.context.child(Some(&json!({ "labels": { WRITER: "" } }).to_string()))
    }

    async fn receive(self: Arc<Self>, reply: Reply) -> Reply {
        Error::to_reply(match Error::from_reply(reply) {
            Ok(envelope) => Ok(self.inward(envelope)),
            Err(error) if harness_pipe::is_closed(&error) => {
                Err(self.membrane.0.clone().unknown_outcome().await)
            }
            Err(error) => Err(error),
        })
    }

    fn inward(self: &Arc<Self>, mut envelope: Envelope) -> Envelope {
        let stream = |stream: abi::Stream| {
            let errand = self.clone();
            abi::Stream::new(stream.then(move |item| errand.clone().receive(item).boxed()))
        };
        let handler = |handler| {
            let (errand, handler) = (self.clone(), self.membrane.service(handler));
            abi::Handler::new(move |context, method, request| {
                let _held = &errand;
                handler.call(context, method, request)
            })
        };
        envelope.streams = envelope.streams.into_iter().map(stream).collect();
        envelope.handlers = envelope.handlers.into_iter().map(handler).collect();
        envelope
    }
}

fn outward(errand: &Weak<Errand>, mut envelope: Envelope) -> Envelope {
    let stream = |stream: abi::Stream| {
        let errand = errand.clone();
        abi::Stream::new(stream.map(move |item| item.map(|item| outward(&errand, item))))
    };
    let handler = |handler: abi::Handler| {
        let errand = errand.clone();
        abi::Handler::new(move |theirs, method, request| {
            let call = call_back(errand.clone(), handler.clone(), theirs, method.into(), request);
            FfiFuture::new(call.map(Error::to_reply))
        })
    };
    envelope.streams = envelope.streams.into_iter().map(stream).collect();
    envelope.handlers = envelope.handlers.into_iter().map(handler).collect();
    envelope
}

/// Of the far side's context, only the cancel signal counts.
async fn call_back(
    errand: Weak<Errand>,
    ours: abi::Handler,
    theirs: CallContext,
    method: String,
    request: Envelope,
) -> Result<Envelope> {
    let (context, request, ended) = {
        let over = || Error::new(code::DENIED, "the call that handed over this handler has ended");
        let errand = errand.upgrade().ok_or_else(over)?;
        let context = errand.context.child(None).map_err(Error::from_failure)?;
        // An errand of its own, or what the far side put in the request would prolong the call.
        let request = Errand::new(errand.membrane.clone(), context.clone()).inward(request);
        (context, request, errand.ended.clone())
    };
    let answer = ours.call(context.clone().deeper(1), &method, request);
    let passing_on_cancel = Box::pin(async {
        ended.run_until_cancelled(theirs.cancelled()).await;
        context.cancel();
        std::future::pending().await
    });
    let (reply, _) = select(answer, passing_on_cancel).await.factor_first();
    Ok(outward(&errand, Error::from_reply(reply)?))
}

/// The root of the far side's calls. It takes no notice of the scope that they name.
pub struct Unscoped(CancellationToken);

impl Unscoped {
    pub fn context() -> CallContext {
        CallContext::new(Self(CancellationToken::new()))
    }
}

impl CallState for Unscoped {
    fn scope(&self) -> abi::Blob {
        abi::Blob::new("{}")
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    fn cancelled(&self) -> FfiFuture<()> {
        FfiFuture::new(self.0.clone().cancelled_owned())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn child(&self, _: Option<&str>) -> Result<Self, Failure> {
        Ok(Self(self.0.child_token()))
    }
}
