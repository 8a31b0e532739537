//! Typed hooks. Each has one of three modes, which its marker type declares by the trait that it
//! implements.
//!
//! Listeners run in order of `priority`, lowest first, then in row order. 0 is the usual choice.

mod listener;

use std::marker::PhantomData;
use std::sync::Arc;

use futures::FutureExt;
use harness_abi as abi;
use parking_lot::Mutex;

pub use listener::Listener;

use crate::carry::Unknown;
use crate::codec::encode;
use crate::handler::receive;
use crate::protocol::{Entry, kind, target};
use crate::{Context, Error, Payload, Registration, Result, code};

/// Middleware around a function. Each listener may change the input, call [`Next::run`] any
/// number of times, and change the output.
pub trait Waterfall: 'static {
    /// The hook's name.
    const NAME: &'static str;
    /// What goes in.
    type Input: Payload;
    /// What comes back.
    type Output: Payload;
}

/// A question put to each listener in turn, until one answers.
pub trait Serial: 'static {
    /// The hook's name.
    const NAME: &'static str;
    /// The question.
    type Input: Payload;
    /// The answer.
    type Output: Payload;
}

/// News for observers. Each gets the events in order from its own queue, so one that fails or is
/// slow harms no other; one that falls thousands of events behind misses some.
pub trait Emit: 'static {
    /// The hook's name.
    const NAME: &'static str;
    /// What happened. It can't hold a stream.
    type Event: Payload;
}

/// The rest of a waterfall.
pub struct Next<H> {
    cx: Context,
    rest: abi::Handler,
    unknown: Arc<Mutex<Carried>>,
    hook: PhantomData<fn(H)>,
}

#[derive(Default)]
struct Carried {
    input: Unknown,
    output: Unknown,
}

impl<H: Waterfall> Next<H> {
    /// Runs the later listeners, and then the function that they wrap.
    pub fn run(&self, input: &H::Input) -> impl Future<Output = Result<H::Output>> + Send + use<H> {
        self.run_in(&self.cx, input)
    }

    /// The same in another context: one that is narrower, or can be cancelled alone.
    pub fn run_in(
        &self,
        cx: &Context,
        input: &H::Input,
    ) -> impl Future<Output = Result<H::Output>> + Send + use<H> {
        let request = self.unknown.lock().input.encode(input);
        let started = request.map(|request| self.rest.call(cx.call.clone(), "", request));
        let carried = self.unknown.clone();
        async move {
            let (output, unknown) = Unknown::decode(Error::from_reply(started?.await)?)?;
            carried.lock().output = unknown;
            Ok(output)
        }
    }
}

impl Context {
    /// Runs the waterfall `H` around `inner`.
    pub fn waterfall<H, R>(
        &self,
        input: &H::Input,
        inner: impl Fn(Context, H::Input) -> R + Send + Sync + 'static,
    ) -> impl Future<Output = Result<H::Output>> + Send + 'static
    where
        H: Waterfall,
        R: Future<Output = Result<H::Output>> + Send + 'static,
    {
        receive(encode(input).map(|mut request| {
            request.handlers.push(self.handler(inner).into_raw());
            self.send(target::WATERFALL, H::NAME, request)
        }))
    }

    /// Asks the listeners of `H`. `None` means that nobody answered.
    pub fn serial<H: Serial>(
        &self,
        input: &H::Input,
    ) -> impl Future<Output = Result<Option<H::Output>>> + Send + use<H> {
        self.call(target::SERIAL, H::NAME, input)
    }

    /// Queues `event` for the observers of `H`, without waiting for them to handle it.
    pub fn emit<H: Emit>(
        &self,
        event: &H::Event,
    ) -> impl Future<Output = Result<()>> + Send + use<H> {
        self.call(target::EMIT, H::NAME, event)
    }

    /// Listens to the waterfall `H`.
    pub fn wrap<H, R>(
        &self,
        priority: i32,
        listener: impl Fn(Context, H::Input, Next<H>) -> R + Send + Sync + 'static,
    ) -> Result<Registration>
    where
        H: Waterfall,
        R: Future<Output = Result<H::Output>> + Send + 'static,
    {
        let begin = move |cx: Context, mut request: abi::Envelope| -> Result<_> {
            let rest = request.handlers.pop().ok_or_else(no_next)?;
            let (input, unknown) = Unknown::decode(request)?;
            let carried = Arc::new(Mutex::new(Carried { input: unknown, ..Carried::default() }));
            let next = Next { cx: cx.clone(), rest, unknown: carried.clone(), hook: PhantomData };
            Ok((listener(cx, input, next), carried))
        };
        let handler = self.raw_handler(Box::new(move |cx, _, request| match begin(cx, request) {
            Ok((running, carried)) => {
                running.map(move |output| carried.lock().output.encode(&output?)).boxed()
            }
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }));
        self.register_handler(kind::WATERFALL, &Entry::new(H::NAME).priority(priority), handler)
    }

    /// Listens to the serial hook `H`. Return `None` to leave the question to later listeners.
    pub fn answer<H, R>(
        &self,
        priority: i32,
        listener: impl Fn(Context, H::Input) -> R + Send + Sync + 'static,
    ) -> Result<Registration>
    where
        H: Serial,
        R: Future<Output = Result<Option<H::Output>>> + Send + 'static,
    {
        let entry = Entry::new(H::NAME).priority(priority);
        self.register_handler(kind::SERIAL, &entry, self.handler(listener).into_raw())
    }

    /// Observes `H`. An error is logged, and stops nothing.
    pub fn observe<H, R>(
        &self,
        listener: impl Fn(Context, H::Event) -> R + Send + Sync + 'static,
    ) -> Result<Registration>
    where
        H: Emit,
        R: Future<Output = Result<()>> + Send + 'static,
    {
        self.register_handler(kind::EMIT, &Entry::new(H::NAME), self.handler(listener).into_raw())
    }
}

fn no_next() -> Error {
    Error::new(code::INVALID, "a waterfall listener was called without a `next`")
}
