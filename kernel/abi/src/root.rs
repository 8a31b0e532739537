//! What a library exports.

use std::marker::PhantomData;
use std::sync::Arc;

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModule, RootModuleResult};
use abi_stable::prefix_type::WithMetadata;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RResult, RStr, RString};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings, staticref};
use async_ffi::FfiFuture;

use crate::shared::Shared;
use crate::{CallContext, Envelope, Failure, Host, Reply};

/// A library's entry points.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = RootRef, prefix_fields = RootPrefix)), missing_field(option))]
pub struct Root {
    /// Sends this library's diagnostics to the host. Called before `open`, unless it is linked in.
    pub forward_logs: extern "C" fn(Log),
    /// Describes the plugin without starting it.
    #[sabi(last_prefix_field)]
    pub open: extern "C" fn() -> RResult<Plugin, Failure>,
}

impl RootModule for RootRef {
    declare_root_module_statics! {RootRef}
    const BASE_NAME: &'static str = "harness_plugin";
    const NAME: &'static str = "harness-abi";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// Implemented once in each library, to fill in its [`Root`].
pub trait Export: 'static {
    /// The entry points.
    const ROOT: Root;
}

/// The value that a library exports under [`SYMBOL_PREFIX`](crate::SYMBOL_PREFIX).
pub const fn header<E: Export>() -> LibHeader {
    // SAFETY: the constructor returns a `RootRef`, the type whose layout the header records.
    unsafe { LibHeader::from_constructor::<RootRef>(Constructor::<E>::root, CheckTypeLayout::Yes) }
}

struct Constructor<E>(PhantomData<E>);

impl<E: Export> Constructor<E> {
    staticref!(const ROOT: WithMetadata<Root> = WithMetadata::new(E::ROOT));

    extern "C" fn root() -> RootModuleResult {
        // SAFETY: this erases the type; the loader restores it after checking the layout.
        RResult::ROk(unsafe { Self::ROOT.as_prefix().cast() })
    }
}

/// The host's log. Levels run from 1 (error) to 5 (trace).
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Log {
    /// The most detailed level that the host wants now; 0 for none.
    pub max_level: extern "C" fn() -> u8,
    /// Takes a level, the module that spoke, and the message.
    pub write: extern "C" fn(u8, RStr<'_>, RStr<'_>),
}

/// A plugin that can be started any number of times.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Plugin {
    manifest: RString,
    state: Shared,
    apply: unsafe extern "C" fn(&Shared, Host, CallContext, Envelope) -> FfiFuture<Reply>,
}

impl Plugin {
    /// Pairs a JSON manifest with the function that starts the plugin, which must not panic.
    pub fn new<F>(manifest: String, start: F) -> Self
    where
        F: Fn(Host, CallContext, Envelope) -> FfiFuture<Reply> + Send + Sync + 'static,
    {
        Self { manifest: manifest.into(), state: Shared::new(Arc::new(start)), apply: apply::<F> }
    }

    /// Its name, version, services and config schema, as JSON.
    pub fn manifest(&self) -> &str {
        &self.manifest
    }

    /// Starts one instance. `context` is cancelled when that instance begins to unload, and what
    /// it registers with `host`, its async shutdown included, is then undone.
    pub fn apply(&self, host: Host, context: CallContext, setup: Envelope) -> FfiFuture<Reply> {
        // SAFETY: `new` made `apply` for this state.
        unsafe { (self.apply)(&self.state, host, context, setup) }
    }
}

unsafe extern "C" fn apply<F>(
    state: &Shared,
    host: Host,
    context: CallContext,
    setup: Envelope,
) -> FfiFuture<Reply>
where
    F: Fn(Host, CallContext, Envelope) -> FfiFuture<Reply>,
{
    // SAFETY: `Plugin::new` pairs this function with a state of type `F`.
    let start = unsafe { state.get::<F>() };
    start(host, context, setup)
}
