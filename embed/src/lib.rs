//! Runs a harness inside a Rust program, on that program's tokio runtime.
//!
//! A [`Builder`] starts a [`Harness`], which opens [`Session`]s, in which [`Turn`]s run.
//!
//! ```no_run
#![doc = include_str!("../examples/stock/program.rs")]
//! ```

mod approvals;
mod builder;
mod event;
mod session;
mod turn;

use std::sync::Arc;

use harness_kernel::Supervisor;
use harness_sdk::host::{Change, Reload};
use harness_sdk::{Canceller, Context, Error, Result, code};
use harness_seams::session::Open;
use tokio::sync::{Mutex, RwLock};

pub use {harness_sdk as sdk, harness_seams as seams};

pub use approvals::Ruling;
pub use builder::Builder;
pub use event::Event;
pub use session::{Input, Session};
pub use turn::Turn;

/// The names that nearly every embedding program uses.
pub mod prelude {
    pub use harness_sdk::prelude::*;
    pub use harness_seams::agent::{Outcome, TurnStatus};
    pub use harness_seams::approval::{Choice, Pending};
    pub use harness_seams::tools::{Call, Tool};

    pub use crate::{Event, Harness, Ruling};
}

/// A running profile. Its clones share the plugins.
#[derive(Clone)]
pub struct Harness(Arc<Running>);

struct Running {
    supervisor: Supervisor,
    cx: Context,
    canceller: Canceller,
    approver: Option<approvals::Approver>,
    tokio: tokio::runtime::Handle,
    /// Turns read, and a reload writes. That never queues for it: a waiting writer would stop new
    /// turns for as long as an old one lasts, and for ever if the old one waits for them.
    in_use: Arc<RwLock<()>>,
    /// Held by a reload, so that another does not take it for a turn.
    reloading: Mutex<()>,
}

impl Harness {
    /// `profile` is a stock profile's name, such as `coding` or `chat`, or a file's path.
    pub fn builder(profile: impl Into<String>) -> Builder {
        Builder::new(profile.into())
    }

    /// Begins a session, which is logged in the data folder.
    pub async fn session(&self) -> Result<Session> {
        Session::open(self.clone(), Open::new()).await
    }

    /// Begins a session that is stored nowhere.
    pub async fn ephemeral_session(&self) -> Result<Session> {
        Session::open(self.clone(), Open::new().ephemeral(true)).await
    }

    /// Goes on with a logged session.
    pub async fn resume(&self, id: &str) -> Result<Session> {
        Session::open(self.clone(), Open::new().id(id.to_owned())).await
    }

    /// Reads the config files again, and swaps each row whose config or code has changed. While any
    /// turn runs it changes nothing, and fails with a retryable [`code::CONFLICT`]. A turn that
    /// begins during a reload waits for it.
    pub async fn reload(&self) -> Result<Vec<Change>> {
        let running = self.0.clone();
        // A task of its own, since a reload goes on if this future is dropped.
        let reload = self.0.tokio.spawn(async move {
            let _reloading = running.reloading.lock().await;
            let _alone = running.in_use.try_write().map_err(|_| {
                Error::new(code::CONFLICT, "nothing was reloaded, since a turn is running")
                    .remedy("reload again when it has ended")
                    .retryable()
            })?;
            running.supervisor.reload(Reload::new()).await
        });
        reload.await?
    }

    /// With this the program can do what a plugin can: call any service, or listen to any hook.
    pub fn context(&self) -> &Context {
        &self.0.cx
    }

    /// Cancels the running turns, and stops every plugin and every command that one started.
    /// Dropping the last handle does the same in the background, if the runtime lasts that long.
    pub async fn shutdown(self) {
        self.0.canceller.cancel();
        self.0.supervisor.shutdown().await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.canceller.cancel();
        let supervisor = self.supervisor.clone();
        self.tokio.spawn(async move { supervisor.shutdown().await });
    }
}
