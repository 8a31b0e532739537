//! One prefix: its connection, made anew when it was lost, and the plugins that run behind it.

use std::collections::HashMap;
use std::time::Instant;

use harness_remote::{Location, Open, Opened, promptly};
use harness_sdk::abi;
use harness_sdk::prelude::*;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::Config;
use crate::connection::Connection;

pub struct Channel {
    pub exec: Vec<String>,
    /// The plugin's own, which no caller can cancel.
    cx: Context,
    config: Arc<Config>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// At most one attempt. It outlasts a caller who gives up, so a slow upload is not begun again.
    connecting: JoinSet<Result<Connection>>,
    /// By key, each with its life.
    started: HashMap<u64, (abi::Handler, u64)>,
    /// The last failure to connect. Whoever was waiting then shares it, and does not try again.
    failure: Option<(Instant, Error)>,
}

impl Channel {
    pub fn new(cx: Context, config: Arc<Config>, exec: Vec<String>) -> Self {
        Self { exec, cx, config, state: Mutex::default() }
    }

    pub async fn open(&self, cx: &Context, open: &Open) -> Result<Opened> {
        let asked = Instant::now();
        let State { connection, connecting, started, failure } = &mut *self.state.lock().await;
        // Nobody waited for this one, so its failure would be old news.
        if let Some(Ok(Ok(made))) = connecting.try_join_next() {
            *connection = Some(made);
        }
        let connection = match connection {
            Some(connection) if !connection.is_lost() => connection,
            _ => {
                if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > asked) {
                    return Err(error.clone());
                }
                started.clear();
                if connection.take().is_some() {
                    let prefix = Location::prefix(&self.exec);
                    tracing::warn!("the link through `{prefix}` was lost; connecting again");
                }
                let made = self.connect(connecting).await;
                connection
                    .insert(made.inspect_err(|it| *failure = Some((Instant::now(), it.clone())))?)
            }
        };
        let patience = self.config.connect_timeout();
        let (service, life) = match started.get(&open.key) {
            Some(found) => found.clone(),
            None => {
                let service = promptly(cx, patience, "start", connection.start(cx, open)).await?;
                started.entry(open.key).or_insert((service, fastrand::u64(..1 << 53))).clone()
            }
        };
        Ok(Opened::new(Handler::from_raw(service), life, patience.as_secs()))
    }

    async fn connect(&self, attempt: &mut JoinSet<Result<Connection>>) -> Result<Connection> {
        if attempt.is_empty() {
            let (cx, config, exec) = (self.cx.clone(), self.config.clone(), self.exec.clone());
            attempt.spawn(async move { Connection::make(&cx, &config, &exec).await });
        }
        attempt.join_next().await.ok_or_else(Error::cancelled)??
    }

    /// The far side stops a plugin when its handler is released.
    pub async fn close(&self, key: u64) {
        self.state.lock().await.started.remove(&key);
    }

    /// Waits until the far side has ended its processes.
    pub async fn hang_up(&self) {
        let mut state = std::mem::take(&mut *self.state.lock().await);
        state.connecting.shutdown().await;
        if let Some(connection) = state.connection {
            connection.hang_up().await;
        }
    }
}
