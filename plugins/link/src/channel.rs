//! One prefix: its connection, made anew when it was lost, and the plugins that run behind it.

use std::collections::HashMap;
use std::time::Instant;

use harness_remote::{Location, Open, Opened};
use harness_sdk::abi;
use harness_sdk::prelude::*;
use tokio::sync::Mutex;

use crate::Config;
use crate::connection::Connection;

pub struct Channel {
    pub exec: Vec<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// By key, each with its life.
    started: HashMap<u64, (abi::Handler, u64)>,
    /// The last failure to connect. Whoever was waiting then shares it, and does not try again.
    failure: Option<(Instant, Error)>,
}

impl Channel {
    pub fn new(exec: Vec<String>) -> Self {
        Self { exec, state: Mutex::default() }
    }

    pub async fn open(&self, cx: &Context, config: &Config, open: &Open) -> Result<Opened> {
        let asked = Instant::now();
        let State { connection, started, failure } = &mut *self.state.lock().await;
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
                let made = Connection::make(cx, config, &self.exec).await;
                connection
                    .insert(made.inspect_err(|it| *failure = Some((Instant::now(), it.clone())))?)
            }
        };
        let (service, life) = match started.get(&open.key) {
            Some(found) => found.clone(),
            None => {
                let new = (connection.start(cx, open).await?, fastrand::u64(..1 << 53));
                started.entry(open.key).or_insert(new).clone()
            }
        };
        Ok(Opened::new(Handler::from_raw(service), life))
    }

    /// The far side stops a plugin when its handler is released.
    pub async fn close(&self, key: u64) {
        self.state.lock().await.started.remove(&key);
    }

    /// Waits until the far side has ended its processes.
    pub async fn hang_up(&self) {
        let state = std::mem::take(&mut *self.state.lock().await);
        if let Some(connection) = state.connection {
            connection.hang_up().await;
        }
    }
}
