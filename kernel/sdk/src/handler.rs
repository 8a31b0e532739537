//! Typed async functions that can be sent to another plugin.

use std::fmt;
use std::marker::PhantomData;

use futures::FutureExt;
use harness_abi::{self as abi, Envelope, FfiFuture, Reply};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{attach, decode, detach, encode};
use crate::protocol::{Entry, kind};
use crate::service::{Answer, serve};
use crate::{Context, Error, Payload, Result, Service};

/// An async function from `I` to `O`, made by [`Context::handler`].
pub struct Handler<I, O> {
    raw: abi::Handler,
    signature: PhantomData<fn(I) -> O>,
}

impl<I: Payload, O: Payload> Handler<I, O> {
    /// Calls it on behalf of `cx`.
    pub fn call(
        &self,
        cx: &Context,
        input: &I,
    ) -> impl Future<Output = Result<O>> + Send + use<I, O> {
        receive(encode(input).map(|request| self.raw.call(cx.call.clone(), "", request)))
    }

    /// Gives types to a handler of the boundary. An envelope that does not fit them fails its call.
    pub fn from_raw(raw: abi::Handler) -> Self {
        Self { raw, signature: PhantomData }
    }

    /// The handler as the boundary has it.
    pub fn into_raw(self) -> abi::Handler {
        self.raw
    }
}

/// Awaits a call that was started unless its request could not be written.
pub(crate) async fn receive<O: Payload>(started: Result<FfiFuture<Reply>>) -> Result<O> {
    decode(Error::from_reply(started?.await)?)
}

type RawFunction = Box<dyn Fn(Context, &str, Envelope) -> Answer + Send + Sync>;

impl Context {
    /// Wraps `function`. It receives its caller's scope and cancel signal.
    pub fn handler<I, O, F, R>(&self, function: F) -> Handler<I, O>
    where
        I: Payload,
        O: Payload,
        F: Fn(Context, I) -> R + Send + Sync + 'static,
        R: Future<Output = Result<O>> + Send + 'static,
    {
        let raw = self.raw_handler(Box::new(move |cx, _, request| {
            serve(request, |input| function(cx, input))
        }));
        Handler { raw, signature: PhantomData }
    }

    /// Provides `S` by passing each call on unread, with its method's name. So methods and fields
    /// that are newer than this plugin get through.
    pub fn forward<S: Service, R>(
        &self,
        to: impl Fn(Context, String, Envelope) -> R + Send + Sync + 'static,
    ) -> Result<()>
    where
        R: Future<Output = Result<Envelope>> + Send + 'static,
    {
        let raw = self.raw_handler(Box::new(move |cx, method, request| {
            to(cx, method.into(), request).boxed()
        }));
        self.register_handler(kind::SERVICE, &Entry::new(S::NAME), raw).map(drop)
    }

    pub(crate) fn raw_handler(&self, function: RawFunction) -> abi::Handler {
        let plugin = self.plugin.clone();
        let function = plugin.guard.hold(function);
        abi::Handler::new(move |call, method, request| {
            plugin.guard.reply(|| match function.get() {
                Some(function) => {
                    function(Context { plugin: plugin.clone(), call }, method, request)
                }
                None => std::future::ready(Err(Error::cancelled())).boxed(),
            })
        })
    }
}

impl<I, O> Clone for Handler<I, O> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), signature: PhantomData }
    }
}

/// Functions can't be compared, so a handler equals only itself.
impl<I, O> PartialEq for Handler<I, O> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl<I, O> fmt::Debug for Handler<I, O> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Handler")
    }
}

impl<I, O> Serialize for Handler<I, O> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = attach::<_, S::Error>(|attachments| {
            attachments.handlers.push(self.raw.clone());
            attachments.handlers.len() - 1
        })?;
        index.serialize(serializer)
    }
}

impl<'de, I, O> Deserialize<'de> for Handler<I, O> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = usize::deserialize(deserializer)?;
        let raw = detach::<_, D::Error>(|attachments| attachments.handlers.get(index).cloned())?;
        Ok(Self { raw, signature: PhantomData })
    }
}
