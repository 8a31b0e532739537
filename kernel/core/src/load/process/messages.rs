//! What a host and a plugin's process say to each other, above the pipe.

use harness_abi::Envelope;
use harness_sdk::{Error, Result, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Changes only if the protocol breaks. Additions are `features`, or fields that may be ignored.
pub const PROTOCOL: u32 = 1;

/// The methods of a plugin's first handler.
pub mod plugin {
    pub const START: &str = "start";
    pub const PING: &str = "ping";
    pub const STOP: &str = "stop";
}

/// The methods of the host's first handler.
pub mod host {
    pub const CALL: &str = "call";
    pub const REGISTER: &str = "register";
    pub const UNREGISTER: &str = "unregister";
    pub const LOG: &str = "log";
    pub const PRINT: &str = "print";
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub target: String,
    pub method: String,
    /// Its indices name the attachments of the envelope that carries this.
    pub head: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub struct Register {
    pub id: u64,
    pub kind: String,
    /// As [`Call::head`].
    pub entry: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub struct Unregister {
    pub id: u64,
}

#[derive(Deserialize)]
pub struct Log {
    pub level: String,
    pub message: String,
}

/// Puts the envelope's head inside the one that `around` makes.
pub fn wrap<T: Serialize>(
    mut envelope: Envelope,
    around: impl FnOnce(Box<RawValue>) -> T,
) -> Result<Envelope> {
    let inner = serde_json::from_str(&envelope.head)?;
    envelope.head = serde_json::to_string(&around(inner))?.into();
    Ok(envelope)
}

pub fn read<T: DeserializeOwned>(method: &str, envelope: &Envelope) -> Result<T> {
    serde_json::from_str(&envelope.head).map_err(|error| {
        Error::new(code::INVALID, format!("the head of `{method}` is malformed: {error}"))
            .remedy("see docs/protocol.md")
    })
}

pub fn nothing() -> Envelope {
    Envelope::new("null")
}

pub fn no_such_method(method: &str) -> Error {
    Error::new(code::UNSUPPORTED, format!("protocol {PROTOCOL} has no method `{method}`"))
}
