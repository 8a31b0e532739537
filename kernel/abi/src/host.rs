//! What the host does for one running plugin.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use abi_stable::prefix_type::WithMetadata;
use abi_stable::std_types::{RResult, RStr};
use abi_stable::{StableAbi, staticref};
use async_ffi::FfiFuture;

use crate::shared::Shared;
use crate::{CallContext, Envelope, Failure, Reply};

/// The host's side of a [`Host`]. No method may panic.
///
/// Targets and kinds are strings, so that the host can learn new ones without a change here.
pub trait HostApi: Send + Sync + 'static {
    /// Calls a method of a service, or of one of the kernel's own targets.
    fn call(
        &self,
        context: CallContext,
        target: &str,
        method: &str,
        request: Envelope,
    ) -> FfiFuture<Reply>;
    /// Registers something, under an `id` that the plugin chooses, until the plugin unloads.
    /// A host in another process may answer `Ok` at once, and fail the plugin's start later.
    fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure>;
    /// Takes a registration back early.
    fn unregister(&self, id: u64);
    /// Runs `task` until it ends or the plugin unloads.
    fn spawn(&self, task: FfiFuture<()>);
    /// Runs `job` to its end, on a thread where it may block.
    fn spawn_blocking(&self, job: FfiFuture<()>);
    /// Resolves after `duration`.
    fn sleep(&self, duration: Duration) -> FfiFuture<()>;
}

/// One plugin's line to the host.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Host {
    state: Shared,
    table: HostTableRef,
}

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = HostTableRef)), missing_field(option))]
struct HostTable {
    pub call: unsafe extern "C" fn(
        &Shared,
        CallContext,
        RStr<'_>,
        RStr<'_>,
        Envelope,
    ) -> FfiFuture<Reply>,
    pub register: unsafe extern "C" fn(&Shared, u64, RStr<'_>, Envelope) -> RResult<(), Failure>,
    pub unregister: unsafe extern "C" fn(&Shared, u64),
    pub spawn: unsafe extern "C" fn(&Shared, FfiFuture<()>),
    pub spawn_blocking: unsafe extern "C" fn(&Shared, FfiFuture<()>),
    #[sabi(last_prefix_field)]
    pub sleep: unsafe extern "C" fn(&Shared, u64) -> FfiFuture<()>,
}

impl Host {
    /// Wraps the host's side.
    pub fn new<T: HostApi>(api: T) -> Self {
        Self {
            state: Shared::new(Arc::new(api)),
            table: HostTableRef(Shims::<T>::TABLE.as_prefix()),
        }
    }

    /// See [`HostApi::call`].
    pub fn call(
        &self,
        context: CallContext,
        target: &str,
        method: &str,
        request: Envelope,
    ) -> FfiFuture<Reply> {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.call()(&self.state, context, target.into(), method.into(), request) }
    }

    /// See [`HostApi::register`].
    pub fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure> {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.register()(&self.state, id, kind.into(), what) }.into_result()
    }

    /// See [`HostApi::unregister`].
    pub fn unregister(&self, id: u64) {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.unregister()(&self.state, id) }
    }

    /// See [`HostApi::spawn`].
    pub fn spawn(&self, task: FfiFuture<()>) {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.spawn()(&self.state, task) }
    }

    /// See [`HostApi::spawn_blocking`].
    pub fn spawn_blocking(&self, job: FfiFuture<()>) {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.spawn_blocking()(&self.state, job) }
    }

    /// See [`HostApi::sleep`].
    pub fn sleep(&self, duration: Duration) -> FfiFuture<()> {
        let nanoseconds = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.sleep()(&self.state, nanoseconds) }
    }
}

/// Each function requires a state of type `T`.
struct Shims<T>(PhantomData<T>);

impl<T: HostApi> Shims<T> {
    staticref!(const TABLE: WithMetadata<HostTable> = WithMetadata::new(HostTable {
        call: Self::call,
        register: Self::register,
        unregister: Self::unregister,
        spawn: Self::spawn,
        spawn_blocking: Self::spawn_blocking,
        sleep: Self::sleep,
    }));

    unsafe extern "C" fn call(
        state: &Shared,
        context: CallContext,
        target: RStr<'_>,
        method: RStr<'_>,
        request: Envelope,
    ) -> FfiFuture<Reply> {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.call(context, target.as_str(), method.as_str(), request)
    }

    unsafe extern "C" fn register(
        state: &Shared,
        id: u64,
        kind: RStr<'_>,
        what: Envelope,
    ) -> RResult<(), Failure> {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.register(id, kind.as_str(), what).into()
    }

    unsafe extern "C" fn unregister(state: &Shared, id: u64) {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.unregister(id);
    }

    unsafe extern "C" fn spawn(state: &Shared, task: FfiFuture<()>) {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.spawn(task);
    }

    unsafe extern "C" fn spawn_blocking(state: &Shared, job: FfiFuture<()>) {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.spawn_blocking(job);
    }

    unsafe extern "C" fn sleep(state: &Shared, nanoseconds: u64) -> FfiFuture<()> {
        // SAFETY: `Host::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.sleep(Duration::from_nanos(nanoseconds))
    }
}
