//! Async sequences that cross the boundary.

use std::pin::Pin;
use std::task::{Context, Poll};

use abi_stable::StableAbi;
use abi_stable::std_types::ROption;
use async_ffi::{ContextExt, FfiContext, FfiPoll};

use crate::Reply;
use crate::shared::drop_contained;

/// A sequence of replies. The reader pulls, so a slow reader holds the writer back, and dropping
/// the stream tells the writer to stop.
#[repr(C)]
#[derive(StableAbi)]
pub struct Stream {
    state: *mut (),
    poll: unsafe extern "C" fn(*mut (), &mut FfiContext<'_>) -> FfiPoll<ROption<Reply>>,
    free: unsafe extern "C" fn(*mut ()),
}

// SAFETY: `new` takes only streams that are `Send`.
unsafe impl Send for Stream {}
// SAFETY: nothing can be done through `&Stream`.
unsafe impl Sync for Stream {}

impl Stream {
    /// Wraps `source`. A panic in its poll aborts the process; the SDK's wrappers catch it first.
    pub fn new<S: futures::Stream<Item = Reply> + Send + 'static>(source: S) -> Self {
        Self { state: Box::into_raw(Box::new(source)).cast(), poll: poll::<S>, free: free::<S> }
    }
}

impl futures::Stream for Stream {
    type Item = Reply;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Reply>> {
        // SAFETY: `new` made `poll` for this state, which `self` holds exclusively.
        match context.with_ffi_context(|context| unsafe { (self.poll)(self.state, context) }) {
            FfiPoll::Ready(item) => Poll::Ready(item.into_option()),
            FfiPoll::Pending => Poll::Pending,
            FfiPoll::Panicked => Poll::Ready(None),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: `new` made `free` for this state, which is not used again.
        unsafe { (self.free)(self.state) };
    }
}

unsafe extern "C" fn poll<S: futures::Stream<Item = Reply>>(
    state: *mut (),
    context: &mut FfiContext<'_>,
) -> FfiPoll<ROption<Reply>> {
    // SAFETY: the state is a boxed `S` that never moves, and the caller holds it exclusively.
    let source = unsafe { Pin::new_unchecked(&mut *state.cast::<S>()) };
    context.with_context(|context| source.poll_next(context)).map(ROption::from).into()
}

unsafe extern "C" fn free<S>(state: *mut ()) {
    // SAFETY: the state came from `Box::<S>::into_raw`, and is freed once.
    drop_contained(unsafe { Box::from_raw(state.cast::<S>()) });
}
