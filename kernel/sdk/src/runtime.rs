//! A tokio runtime that belongs to one running plugin.
//!
//! Each library has its own copy of tokio, which knows nothing of the host's. The host still
//! polls the plugin's futures; this runtime only drives their sockets, timers and spawned tasks.

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;

use crate::Result;
use crate::guard::Enter;

pub(crate) struct Runtime {
    pub enter: Enter,
    /// Ends the runtime's tasks and its thread. Dropping it does too, without waiting.
    pub stop: BoxFuture<'static, ()>,
}

pub(crate) fn start(plugin: &str) -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let (stop, stop_asked) = oneshot::channel::<()>();
    let (running, stopped) = oneshot::channel::<()>();
    std::thread::Builder::new().name(plugin.into()).spawn(move || {
        let _ = runtime.block_on(stop_asked);
        runtime.shutdown_background();
        drop(running);
    })?;
    Ok(Runtime {
        enter: Box::new(move |work| {
            let _entered = handle.enter();
            work();
        }),
        stop: async move {
            drop(stop);
            let _ = stopped.await;
        }
        .boxed(),
    })
}
