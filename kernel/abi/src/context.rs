//! What travels with every call: a scope and a cancel signal.

use std::marker::PhantomData;
use std::sync::Arc;

use abi_stable::prefix_type::WithMetadata;
use abi_stable::std_types::{ROption, RResult, RStr};
use abi_stable::{StableAbi, staticref};
use async_ffi::FfiFuture;

use crate::shared::Shared;
use crate::{Blob, Failure};

/// The host's side of a [`CallContext`]. No method may panic.
pub trait CallState: Sized + Send + Sync + 'static {
    /// The scope, as JSON.
    fn scope(&self) -> Blob;
    /// Whether this context, or one that it came from, was cancelled.
    fn is_cancelled(&self) -> bool;
    /// Resolves once it is cancelled.
    fn cancelled(&self) -> FfiFuture<()>;
    /// Cancels this context and all that come from it.
    fn cancel(&self);
    /// A context that can be cancelled alone, with the scope narrowed by the JSON `change`.
    fn child(&self, change: Option<&str>) -> Result<Self, Failure>;
}

/// Made by the host, and passed on by plugins to every call that they make on its behalf.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct CallContext {
    state: Shared,
    table: ContextTableRef,
    depth: u32,
}

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ContextTableRef)), missing_field(option))]
struct ContextTable {
    pub scope: unsafe extern "C" fn(&Shared) -> Blob,
    pub is_cancelled: unsafe extern "C" fn(&Shared) -> bool,
    pub cancelled: unsafe extern "C" fn(&Shared) -> FfiFuture<()>,
    pub cancel: unsafe extern "C" fn(&Shared),
    #[sabi(last_prefix_field)]
    pub child: unsafe extern "C" fn(&Shared, ROption<RStr<'_>>) -> RResult<Shared, Failure>,
}

impl CallContext {
    /// A context at the root of a tree of calls.
    pub fn new<T: CallState>(state: T) -> Self {
        let table = ContextTableRef(Shims::<T>::TABLE.as_prefix());
        Self { state: Shared::new(Arc::new(state)), table, depth: 0 }
    }

    /// See [`CallState::scope`].
    pub fn scope(&self) -> Blob {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.scope()(&self.state) }
    }

    /// See [`CallState::is_cancelled`].
    pub fn is_cancelled(&self) -> bool {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.is_cancelled()(&self.state) }
    }

    /// See [`CallState::cancelled`].
    pub fn cancelled(&self) -> FfiFuture<()> {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.cancelled()(&self.state) }
    }

    /// See [`CallState::cancel`].
    pub fn cancel(&self) {
        // SAFETY: `new` made the table for this state.
        unsafe { self.table.cancel()(&self.state) }
    }

    /// See [`CallState::child`].
    pub fn child(&self, change: Option<&str>) -> Result<Self, Failure> {
        // SAFETY: `new` made the table for this state, and a child's state has the same type.
        let state = unsafe { self.table.child()(&self.state, change.map(RStr::from).into()) };
        Ok(Self { state: state.into_result()?, table: self.table, depth: self.depth })
    }

    /// How many calls through the host led here.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// The same context, this many calls deeper.
    #[must_use]
    pub fn deeper(mut self, calls: u32) -> Self {
        self.depth = self.depth.saturating_add(calls);
        self
    }
}

/// Each function requires a state of type `T`.
struct Shims<T>(PhantomData<T>);

impl<T: CallState> Shims<T> {
    staticref!(const TABLE: WithMetadata<ContextTable> = WithMetadata::new(ContextTable {
        scope: Self::scope,
        is_cancelled: Self::is_cancelled,
        cancelled: Self::cancelled,
        cancel: Self::cancel,
        child: Self::child,
    }));

    unsafe extern "C" fn scope(state: &Shared) -> Blob {
        // SAFETY: `CallContext::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.scope()
    }

    unsafe extern "C" fn is_cancelled(state: &Shared) -> bool {
        // SAFETY: `CallContext::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.is_cancelled()
    }

    unsafe extern "C" fn cancelled(state: &Shared) -> FfiFuture<()> {
        // SAFETY: `CallContext::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.cancelled()
    }

    unsafe extern "C" fn cancel(state: &Shared) {
        // SAFETY: `CallContext::new` pairs this table with a `T`.
        unsafe { state.get::<T>() }.cancel();
    }

    unsafe extern "C" fn child(
        state: &Shared,
        change: ROption<RStr<'_>>,
    ) -> RResult<Shared, Failure> {
        // SAFETY: `CallContext::new` pairs this table with a `T`.
        let child = unsafe { state.get::<T>() }.child(change.into_option().map(Into::into));
        child.map(|child| Shared::new(Arc::new(child))).into()
    }
}
