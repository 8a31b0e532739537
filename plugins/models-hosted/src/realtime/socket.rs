//! A WebSocket of JSON events, over the `http` seam.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use futures::channel::mpsc::{UnboundedSender, unbounded};
use harness_sdk::prelude::*;
use harness_seams::http::{Http, NETWORK, Upgrade};
use harness_wire::rest::Endpoint;
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};
use url::Url;

pub struct Socket {
    frames: WebSocket<Pipe>,
    incoming: Stream<Blob>,
}

/// What the framing reads and writes, without ever waiting.
struct Pipe {
    received: VecDeque<u8>,
    outgoing: UnboundedSender<Result<Blob>>,
}

impl Socket {
    pub async fn open(cx: &Context, endpoint: &Endpoint<'_>, model: &str) -> Result<Self> {
        let (mut request, key) = (endpoint.request("GET", ""), generate_key());
        let mut url = Url::parse(&request.url)?;
        url.query_pairs_mut().append_pair("model", model);
        let asking = [
            ("connection", "Upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", &key),
        ];
        request.headers.extend(asking.map(|(name, value)| (name.into(), value.into())));
        let (outgoing, queued) = unbounded();
        let response = cx
            .service::<Http>()
            .upgrade(Upgrade::new(url, request.headers, cx.stream(queued)))
            .await?;
        if response.status >= 300 {
            return Err(endpoint.refusal(response).await);
        }
        if response.status != 101
            || response.header("sec-websocket-accept") != Some(&derive_accept_key(key.as_bytes()))
        {
            return Err(endpoint
                .error("the server did not open a WebSocket")
                .remedy("check that it has the Realtime API"));
        }
        let pipe = Pipe { received: VecDeque::new(), outgoing };
        Ok(Self {
            frames: WebSocket::from_raw_socket(pipe, Role::Client, None),
            incoming: response.body,
        })
    }

    /// It leaves while [`Socket::receive`] waits.
    pub fn send(&mut self, event: &Value) -> Result<()> {
        self.frames.send(Message::text(event.to_string())).map_err(|error| lost(&error))
    }

    pub async fn receive(&mut self) -> Result<Value> {
        loop {
            match self.frames.read() {
                Ok(Message::Text(text)) => {
                    return serde_json::from_str(&text).map_err(|error| lost(&error));
                }
                Ok(Message::Close(frame)) => {
                    let reason =
                        frame.map(|frame| format!(" ({})", frame.code)).unwrap_or_default();
                    return Err(lost(&format!("the server closed it{reason}")));
                }
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                    let bytes =
                        self.incoming.try_next().await?.ok_or_else(|| lost(&"it ended early"))?;
                    self.frames.get_mut().received.extend(bytes.iter());
                }
                Err(error) => return Err(lost(&error)),
            }
        }
    }
}

fn lost(cause: &dyn std::fmt::Display) -> Error {
    Error::new(NETWORK, format!("the realtime session was lost: {cause}"))
        .remedy("try again")
        .retryable()
}

impl Read for Pipe {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.received.is_empty() {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.received.read(into)
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.outgoing.unbounded_send(Ok(bytes.to_vec().into()));
        sent.map(|()| bytes.len()).map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
