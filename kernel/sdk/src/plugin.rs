//! Declaring a plugin, and starting it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use harness_abi::abi_stable::std_types::RResult;
use harness_abi::{self as abi, Envelope, Failure, FfiFuture, Reply};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::codec::{decode, encode};
use crate::context::Running;
use crate::guard::Guard;
use crate::protocol::{Contract, Manifest, Setup};
use crate::runtime::{self, Runtime};
use crate::{Context, Error, Result, Service};

/// Declares this crate's plugin and exports it. Only `name` is required, and any order will do.
///
/// | Key | Value |
/// |---|---|
/// | `name` | its name in profiles |
/// | `config` | a `Deserialize + JsonSchema` struct, whose doc comments describe the keys |
/// | `provides` | the services that `start` registers |
/// | `needs` | the services that must be running before it starts |
/// | `uses` | the services that it calls if they are there |
/// | `runtime` | `tokio`, if its code calls tokio or a crate built on it |
/// | `exclusive` | `true`, if it must stop before its replacement can start |
/// | `lazy` | `true`, if it only provides services, and may load when one is first called |
/// | `declarative` | `true`, if its start only registers, and one config always gives the same registrations |
/// | `adds` | things that register themselves, such as a [`Listener`](crate::hook::Listener) or a [`Provision`](crate::Provision) |
/// | `start` | an `async fn(Context, Arc<Config>) -> Result<()>` |
///
/// `adds` and `start` run in the order written. The version and description come from
/// `Cargo.toml`. The static `PLUGIN` that this defines is how a program links the plugin in.
#[macro_export]
macro_rules! plugin {
    ($($keys:tt)*) => { $crate::__plugin! { [] [] [] $($keys)* } };
}

/// Takes one key at a time into `[name] [config] [calls on the definition]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __plugin {
    ([] $config:tt $calls:tt name: $name:literal $(, $($rest:tt)*)?) => {
        $crate::__plugin! { [$name] $config $calls $($($rest)*)? }
    };
    ($name:tt [] $calls:tt config: $config:ty $(, $($rest:tt)*)?) => {
        $crate::__plugin! { $name [$config] $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt provides: [$($each:ty),* $(,)?] $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [$(.provides::<$each>())*] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt needs: [$($each:ty),* $(,)?] $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [$(.needs::<$each>())*] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt uses: [$($each:ty),* $(,)?] $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [$(.uses::<$each>())*] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt runtime: tokio $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [.tokio()] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt exclusive: $exclusive:literal $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [.exclusive($exclusive)] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt lazy: $lazy:literal $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [.lazy($lazy)] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt declarative: $it:literal $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [.declarative($it)] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt adds: [$($each:expr),* $(,)?] $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [$(.adds(|| $each))*] $name $config $calls $($($rest)*)? }
    };
    ($name:tt $config:tt $calls:tt start: $start:expr $(, $($rest:tt)*)?) => {
        $crate::__plugin! { @then [.start($start)] $name $config $calls $($($rest)*)? }
    };
    (@then [$($new:tt)*] $name:tt $config:tt [$($calls:tt)*] $($rest:tt)*) => {
        $crate::__plugin! { $name $config [$($calls)* $($new)*] $($rest)* }
    };
    ($name:tt $config:tt $calls:tt $key:tt $($rest:tt)*) => {
        compile_error!(concat!(
            "`plugin!` can't read the entry that begins with `", stringify!($key), "`\n",
            "its entries, with commas between them, are:\n",
            "  name: \"my-plugin\", config: Type,\n",
            "  provides: [Service], needs: [Service], uses: [Service],\n",
            "  runtime: tokio, exclusive: true, lazy: true, declarative: true,\n",
            "  adds: [addition], start: function",
        ));
    };
    ([] $config:tt $calls:tt) => {
        compile_error!("`plugin!` needs a name: add `name: \"my-plugin\",`");
    };
    ($name:tt [] $calls:tt) => { $crate::__plugin! { $name [$crate::NoConfig] $calls } };
    ([$name:literal] [$config:ty] [$($calls:tt)*]) => {
        /// This plugin's entry in its library, or in a program that links it.
        #[unsafe(export_name = concat!("harness_plugin_", env!("CARGO_CRATE_NAME")))]
        pub static PLUGIN: $crate::abi::abi_stable::library::LibHeader = {
            extern "C" fn __open() -> $crate::abi::abi_stable::std_types::RResult<
                $crate::abi::Plugin,
                $crate::abi::Failure,
            > {
                $crate::__private::open($name, || {
                    $crate::Definition::<$config>::new($name)
                        .about(env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION"))
                        $($calls)*
                        .build()
                })
            }
            struct __Library;
            impl $crate::abi::Export for __Library {
                const ROOT: $crate::abi::Root =
                    $crate::abi::Root { forward_logs: $crate::__private::forward_logs, open: __open };
            }
            $crate::abi::header::<__Library>()
        };
    };
}

/// This plugin takes no config.
#[derive(Deserialize, JsonSchema)]
pub struct NoConfig {}

/// Something that knows how to register itself, for the `adds` of [`plugin!`](crate::plugin!).
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be added to a plugin whose config is `{C}`",
    note = "each function in `adds` must name the plugin's config type, as in `Call<{C}>` or `Arc<{C}>`",
    note = "a plugin without `config: Type` has the config `NoConfig`"
)]
pub trait Addition<C> {
    /// Registers it. `shared` is the plugin's config, or any other state if `start` calls this.
    fn add(self, cx: &Context, shared: &Arc<C>) -> Result<()>;

    /// The service that it registers, if any, for the manifest's `provides`.
    fn provides() -> Option<Contract> {
        None
    }
}

type Step<C> = Box<dyn Fn(Context, Arc<C>) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// Builds a plugin at run time, for a test or a program that embeds the kernel. Its methods are
/// the keys of [`plugin!`](crate::plugin!).
pub struct Definition<C = NoConfig> {
    manifest: Manifest,
    runtime: Option<fn(&str) -> Result<Runtime>>,
    steps: Vec<Step<C>>,
}

impl<C: DeserializeOwned + JsonSchema + Send + Sync + 'static> Definition<C> {
    /// A plugin that does nothing yet.
    pub fn new(name: &str) -> Self {
        let manifest = Manifest::new(name).config(schemars::schema_for!(C).to_value());
        Self { manifest, runtime: None, steps: Vec::new() }
    }

    /// Sets its version and description.
    #[must_use]
    pub fn about(mut self, version: &str, description: &str) -> Self {
        self.manifest = self.manifest.version(version).description(description);
        self
    }

    /// It registers `S`.
    #[must_use]
    pub fn provides<S: Service>(self) -> Self {
        self.declare(Some(Contract::new(S::NAME, S::VERSION)))
    }

    fn declare(mut self, provided: Option<Contract>) -> Self {
        let provides = &mut self.manifest.provides;
        provides.extend(provided.filter(|contract| !provides.contains(contract)));
        self
    }

    /// It starts only after `S`.
    #[must_use]
    pub fn needs<S: Service>(mut self) -> Self {
        self.manifest.needs.push(Contract::new(S::NAME, S::VERSION));
        self
    }

    /// It calls `S` if it is there.
    #[must_use]
    pub fn uses<S: Service>(mut self) -> Self {
        self.manifest.uses.push(Contract::new(S::NAME, S::VERSION));
        self
    }

    /// Gives it a tokio runtime, at the cost of one thread.
    #[must_use]
    pub fn tokio(mut self) -> Self {
        self.runtime = Some(runtime::start);
        self
    }

    /// Whether it must stop before its replacement can start.
    #[must_use]
    pub fn exclusive(mut self, exclusive: bool) -> Self {
        self.manifest.exclusive = exclusive;
        self
    }

    /// Whether it may load when one of its services is first called.
    #[must_use]
    pub fn lazy(mut self, lazy: bool) -> Self {
        self.manifest.lazy = lazy;
        self
    }

    /// Whether what it registered may stand in for it, until some of that is called.
    #[must_use]
    pub fn declarative(mut self, declarative: bool) -> Self {
        self.manifest.declarative = declarative;
        self
    }

    /// Registers what `make` returns, at each start.
    #[must_use]
    pub fn adds<A: Addition<C>>(self, make: impl Fn() -> A + Send + Sync + 'static) -> Self {
        self.declare(A::provides())
            .start(move |cx, config| std::future::ready(make().add(&cx, &config)))
    }

    /// Runs `start` at each start.
    #[must_use]
    pub fn start<R>(mut self, start: impl Fn(Context, Arc<C>) -> R + Send + Sync + 'static) -> Self
    where
        R: Future<Output = Result<()>> + Send + 'static,
    {
        self.steps.push(Box::new(move |cx, config| start(cx, config).boxed()));
        self
    }

    /// The plugin, as the kernel takes it.
    pub fn build(self) -> abi::Plugin {
        let manifest = serde_json::to_string(&self.manifest).unwrap_or_default();
        let definition = Arc::new(self);
        abi::Plugin::new(manifest, move |host, call, setup| {
            definition.clone().apply(host, call, setup).unwrap_or_else(|error| {
                FfiFuture::new(std::future::ready(Error::to_reply(Err(error))))
            })
        })
    }

    fn apply(
        self: Arc<Self>,
        host: abi::Host,
        call: abi::CallContext,
        setup: Envelope,
    ) -> Result<FfiFuture<Reply>> {
        let Setup { row, config, folders } = decode(setup)?;
        let name = &self.manifest.name;
        let runtime = self.runtime.map(|start| start(name)).transpose()?;
        let (enter, stop) = runtime.map(|runtime| (runtime.enter, runtime.stop)).unzip();
        let guard = Guard::new(name, enter);
        let (next_id, scopes) = Default::default();
        let running = Running { host, guard: guard.clone(), row, folders, next_id, scopes };
        let cx = Context { plugin: Arc::new(running), call };
        if let Some(stop) = stop {
            // Registered first, so that it is undone last.
            cx.on_unload(|_| stop.map(Ok))?;
        }
        let start = async move {
            let config =
                C::deserialize(config).map_err(|error| Error::config(error.to_string()))?;
            let config = Arc::new(config);
            for step in &self.steps {
                step(cx.clone(), config.clone()).await?;
            }
            encode(&())
        };
        Ok(guard.reply(|| start.boxed()))
    }
}

/// Builds a library's plugin, catching a panic.
pub fn open(name: &str, define: fn() -> abi::Plugin) -> RResult<abi::Plugin, Failure> {
    Guard::new(name, None).run(define).map_err(|panic| panic.to_failure()).into()
}
