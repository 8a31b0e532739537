//! rmcp's side of a transport that has one stream each way.

use std::io;

use futures::future::BoxFuture;
use harness_sdk::prelude::*;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc;

use crate::message::Outgoing;

/// How many messages may wait in either direction.
pub const WAITING: usize = 16;

pub struct Channel {
    pub send: Box<dyn Fn(Outgoing) -> BoxFuture<'static, Result<()>> + Send>,
    pub heard: mpsc::Receiver<ServerJsonRpcMessage>,
    /// Resolves once the other end, which stops when `heard` closes, has tidied up.
    pub finished: BoxFuture<'static, ()>,
}

impl Transport<RoleClient> for Channel {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sending = (self.send)(Outgoing::new(&message));
        async move { sending.await.map_err(io::Error::other) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.heard.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.heard.close();
        std::mem::replace(&mut self.finished, Box::pin(async {})).await;
        Ok(())
    }
}
