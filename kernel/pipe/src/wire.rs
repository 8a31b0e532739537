//! The messages, as JSON. Heads, scopes and failures pass through as text, unparsed.

use harness_abi::Failure;
use harness_sdk::{Error, Result, code};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(crate) type Json = Box<RawValue>;

/// Any incoming message.
#[derive(Deserialize)]
pub(crate) struct Message<'a> {
    pub jsonrpc: &'a str,
    pub id: Option<u64>,
    pub method: Option<String>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    pub result: Option<Packed>,
    pub error: Option<Fault>,
}

/// Any outgoing message.
#[derive(Serialize)]
#[serde(tag = "jsonrpc", rename = "2.0")]
pub(crate) struct Versioned<T> {
    #[serde(flatten)]
    pub message: T,
}

#[derive(Serialize)]
pub(crate) struct Request<'a, P> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    pub method: &'a str,
    pub params: P,
}

/// An envelope, with ids for its attachments.
#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    pub head: Json,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handlers: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub handler: u64,
    #[serde(default)]
    pub method: String,
    pub scope: Option<Json>,
    #[serde(default)]
    pub depth: u32,
    #[serde(default)]
    pub cancelled: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub credit: u32,
    pub request: Packed,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// A response, or the params of `item`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Packed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct About {
    pub id: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pull {
    pub id: u64,
    pub count: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bytes {
    pub id: u64,
    pub base64: String,
}

/// A JSON-RPC error.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fault {
    code: i64,
    message: String,
    data: Option<Json>,
}

impl Fault {
    pub fn new(failure: Failure) -> Self {
        let data = json(failure.json.as_bytes()).ok();
        Self { code: -32000, message: Error::from_failure(failure).message.clone(), data }
    }

    pub fn no_such_method(method: &str) -> Self {
        let error = Error::new(code::UNSUPPORTED, format!("there is no request `{method}`"));
        Self { code: -32601, ..Self::new(error.to_failure()) }
    }

    pub fn into_failure(self) -> Failure {
        match self.data {
            Some(data) if serde_json::from_str::<Error>(data.get()).is_ok() => {
                Failure { json: data.get().into() }
            }
            _ => Error::failed(self.message).to_failure(),
        }
    }
}

/// Checks that `text` is JSON, and puts it on one line.
pub(crate) fn json(text: &[u8]) -> Result<Json> {
    let unfit = |error| Error::new(code::INVALID, format!("a message is not JSON: {error}"));
    let json: Json = serde_json::from_slice(text).map_err(unfit)?;
    if !json.get().contains(['\n', '\r']) {
        return Ok(json);
    }
    // In valid JSON a line break can only be white space.
    RawValue::from_string(json.get().replace(['\n', '\r'], " ")).map_err(unfit)
}
