//! Async functions that cross the boundary.

use std::sync::Arc;

use abi_stable::StableAbi;
use abi_stable::std_types::RStr;
use async_ffi::FfiFuture;

use crate::shared::Shared;
use crate::{CallContext, Envelope, Reply};

/// Takes an envelope, and answers with one or with a failure.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Handler {
    state: Shared,
    call: unsafe extern "C" fn(&Shared, CallContext, RStr<'_>, Envelope) -> FfiFuture<Reply>,
}

impl Handler {
    /// Wraps `function`, whose second argument is the method: empty, except for a service.
    ///
    /// A panic in `function` itself aborts the process; the SDK's wrappers catch it first.
    pub fn new<F>(function: F) -> Self
    where
        F: Fn(CallContext, &str, Envelope) -> FfiFuture<Reply> + Send + Sync + 'static,
    {
        Self { state: Shared::new(Arc::new(function)), call: call::<F> }
    }

    /// Starts a call. Dropping the future abandons it.
    pub fn call(&self, context: CallContext, method: &str, request: Envelope) -> FfiFuture<Reply> {
        // SAFETY: `new` made `call` for this state.
        unsafe { (self.call)(&self.state, context, method.into(), request) }
    }
}

unsafe extern "C" fn call<F>(
    state: &Shared,
    context: CallContext,
    method: RStr<'_>,
    request: Envelope,
) -> FfiFuture<Reply>
where
    F: Fn(CallContext, &str, Envelope) -> FfiFuture<Reply>,
{
    // SAFETY: `Handler::new` pairs this function with a state of type `F`.
    let function = unsafe { state.get::<F>() };
    function(context, method.as_str(), request)
}
