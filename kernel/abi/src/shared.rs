//! An `Arc` whose type only the library that made it knows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use abi_stable::StableAbi;

/// Counts and frees through the maker's own functions, since allocators may differ.
#[repr(C)]
#[derive(StableAbi)]
pub(crate) struct Shared {
    pointer: *const (),
    retain: unsafe extern "C" fn(*const ()),
    release: unsafe extern "C" fn(*const ()),
}

// SAFETY: `new` takes only values that are `Send + Sync`, and the count is atomic.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    pub(crate) fn new<T: Send + Sync + 'static>(value: Arc<T>) -> Self {
        Self { pointer: Arc::into_raw(value).cast(), retain: retain::<T>, release: release::<T> }
    }

    /// # Safety
    /// `self` must have been made from an `Arc<T>`, by this library.
    pub(crate) unsafe fn get<T>(&self) -> &T {
        // SAFETY: the caller vouches for the type, and `self` keeps the value alive.
        unsafe { &*self.pointer.cast() }
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        // SAFETY: `retain` was made for this pointer, whose count `self` keeps above zero.
        unsafe { (self.retain)(self.pointer) };
        Self { ..*self }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: `release` was made for this pointer, and `self` owns one count.
        unsafe { (self.release)(self.pointer) };
    }
}

unsafe extern "C" fn retain<T>(pointer: *const ()) {
    // SAFETY: the pointer came from `Arc::<T>::into_raw`, and is alive.
    unsafe { Arc::increment_strong_count(pointer.cast::<T>()) };
}

unsafe extern "C" fn release<T>(pointer: *const ()) {
    // SAFETY: the pointer came from `Arc::<T>::into_raw`, and the caller gives up one count.
    drop_contained(unsafe { Arc::from_raw(pointer.cast::<T>()) });
}

/// Unwinding out of an `extern "C"` function would abort the host.
pub(crate) fn drop_contained<T>(value: T) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(value))) {
        std::mem::forget(payload);
    }
}
