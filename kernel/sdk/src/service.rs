//! Typed services: a client for callers and a trait for providers, from one declaration.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use harness_abi::Envelope;

use crate::codec::{decode, encode};
use crate::protocol::{Contract, Entry, Vacancy, kind, target};
use crate::{Addition, Context, Error, Payload, Result, code};

/// A reply on its way.
pub type Answer = BoxFuture<'static, Result<Envelope>>;

/// A named, versioned set of methods with one provider. Declare one with [`service!`].
///
/// [`service!`]: crate::service!
pub trait Service: Sized + 'static {
    /// The name that callers resolve.
    const NAME: &'static str;
    /// Changes only if the contract breaks.
    const VERSION: u32;
    /// The trait object that a provider implements.
    type Provider: ?Sized + Send + Sync;

    #[doc(hidden)]
    fn client(cx: Context) -> Self;
    #[doc(hidden)]
    fn dispatch(
        provider: Arc<Self::Provider>,
        cx: Context,
        method: &str,
        request: Envelope,
    ) -> Answer;
}

impl Context {
    /// A client that calls `S` on behalf of this context. Each call finds the provider anew, and
    /// fails with [`code::UNAVAILABLE`] if there is none.
    pub fn service<S: Service>(&self) -> S {
        S::client(self.clone())
    }

    /// Whether anything provides the service of this name now.
    pub fn is_provided(&self, service: &str) -> impl Future<Output = Result<bool>> + Send + use<> {
        self.call(target::PROVIDED, service, &())
    }

    /// Serves `S`, which the manifest must list in `provides`.
    pub fn provide<S: Service>(&self, provider: Arc<S::Provider>) -> Result<()> {
        self.provide_as::<S>(provider, Entry::new(S::NAME))
    }

    /// The same for a store, so that a `declarative` one need not load while it is empty.
    pub fn provide_store<S: Service>(
        &self,
        provider: Arc<S::Provider>,
        vacancy: Vacancy,
    ) -> Result<()> {
        self.provide_as::<S>(provider, Entry::new(S::NAME).vacancy(vacancy))
    }

    fn provide_as<S: Service>(&self, provider: Arc<S::Provider>, entry: Entry) -> Result<()> {
        let handler = self.raw_handler(Box::new(move |cx, method, request| {
            S::dispatch(provider.clone(), cx, method, request)
        }));
        self.register_handler(kind::SERVICE, &entry, handler).map(drop)
    }
}

/// A provider of `S`, for the `adds` of [`plugin!`](crate::plugin!). Each service's `served_by`
/// makes one. It puts `S` in the manifest's `provides`.
pub struct Provision<S: Service, C>(Make<C, S::Provider>);

type Make<C, P> = Box<dyn FnOnce(Arc<C>) -> Arc<P>>;

impl<S: Service, C> Provision<S, C> {
    /// `make` gets the plugin's config.
    pub fn new(make: impl FnOnce(Arc<C>) -> Arc<S::Provider> + 'static) -> Self {
        Self(Box::new(make))
    }
}

impl<S: Service, C> Addition<C> for Provision<S, C> {
    fn add(self, cx: &Context, config: &Arc<C>) -> Result<()> {
        cx.provide::<S>((self.0)(config.clone()))
    }

    fn provides() -> Option<Contract> {
        Some(Contract::new(S::NAME, S::VERSION))
    }
}

/// Declares a service: the client struct that [`Context::service`] returns, and the trait that
/// [`Context::provide`] takes. The [crate's front page](crate) has an example.
///
/// Each method takes one [`Payload`] and returns one. Methods added after a release go in a block
/// `optional { … }` after the trait; a provider without them answers [`code::UNSUPPORTED`].
#[macro_export]
macro_rules! service {
    (
        $(#[$attribute:meta])*
        pub struct $client:ident = $name:literal version $version:literal;
        pub trait $provider:ident {
            $($(#[$doc:meta])* fn $method:ident($request:ty) -> $reply:ty;)*
        } $(optional {
            $($(#[$new_doc:meta])* fn $new_method:ident($new_request:ty) -> $new_reply:ty;)*
        })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone)]
        pub struct $client($crate::Context);

        $crate::service!(@both $client $name $version $provider
            $($(#[$doc])* $method $request, $reply;)*
            $($($(#[$new_doc])* $new_method $new_request, $new_reply;)*)?
        );

        #[doc = concat!("The provider's side of [`", stringify!($client), "`].")]
        #[$crate::__private::async_trait]
        pub trait $provider: Send + Sync + 'static {
            $(
                $(#[$doc])*
                async fn $method(&self, cx: $crate::Context, request: $request)
                    -> $crate::Result<$reply>;
            )*
            $($(
                $(#[$new_doc])*
                async fn $new_method(&self, _: $crate::Context, _: $new_request)
                    -> $crate::Result<$new_reply>
                {
                    Err($crate::__private::unsupported($name, stringify!($new_method)))
                }
            )*)?
        }
    };
    (@both $client:ident $name:literal $version:literal $provider:ident
        $($(#[$doc:meta])* $method:ident $request:ty, $reply:ty;)*
    ) => {
        #[allow(dead_code)]
        impl $client {$(
            $(#[$doc])*
            pub async fn $method(&self, request: $request) -> $crate::Result<$reply> {
                self.0.call($name, stringify!($method), &request).await
            }
        )*}

        #[allow(dead_code)]
        impl $client {
            /// For the `adds` of `plugin!`: provides this service with what `make` builds from
            /// the config. If that can fail, call `Context::provide` from `start`.
            pub fn served_by<C, P: $provider>(
                make: impl FnOnce(::std::sync::Arc<C>) -> P + 'static,
            ) -> $crate::Provision<Self, C> {
                $crate::Provision::<Self, C>::new(|config| ::std::sync::Arc::new(make(config)))
            }
        }

        impl $crate::Service for $client {
            const NAME: &'static str = $name;
            const VERSION: u32 = $version;
            type Provider = dyn $provider;

            fn client(cx: $crate::Context) -> Self {
                Self(cx)
            }

            fn dispatch(
                provider: ::std::sync::Arc<dyn $provider>,
                cx: $crate::Context,
                method: &str,
                request: $crate::abi::Envelope,
            ) -> $crate::__private::Answer {
                match method {
                    $(stringify!($method) => $crate::__private::serve(request, |request| async move {
                        provider.$method(cx, request).await
                    }),)*
                    _ => Box::pin(::std::future::ready(Err(
                        $crate::__private::unsupported($name, method)
                    ))),
                }
            }
        }
    };
}

/// Reads a request, calls `method` and writes its reply.
pub fn serve<I, O, R>(request: Envelope, method: impl FnOnce(I) -> R) -> Answer
where
    I: Payload,
    O: Payload,
    R: Future<Output = Result<O>> + Send + 'static,
{
    // An async block would have room for the future twice: as it is captured, and as it is awaited.
    match decode(request) {
        Ok(input) => method(input).map(|output| encode(&output?)).boxed(),
        Err(error) => Box::pin(std::future::ready(Err(error))),
    }
}

/// The answer to a method that the provider lacks.
pub fn unsupported(service: &str, method: &str) -> Error {
    Error::new(code::UNSUPPORTED, format!("the provider of `{service}` has no method `{method}`"))
        .remedy("update that plugin, or use another provider")
}
