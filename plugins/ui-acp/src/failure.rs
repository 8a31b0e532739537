//! Our errors as JSON-RPC errors.

use agent_client_protocol::{self as acp, ErrorCode, Responder};
use harness_accounts::WANTS;
use harness_sdk::command::printable;
use harness_sdk::prelude::*;

/// An editor shows the message, so that has the place and the remedy too.
pub fn of(error: &Error) -> acp::Error {
    let number = match error.code.as_str() {
        _ if error.details.get(WANTS).is_some() => ErrorCode::AUTH_REQUIRED,
        code::INVALID => ErrorCode::INVALID_PARAMS,
        code::NOT_FOUND => ErrorCode::RESOURCE_NOT_FOUND,
        code::CANCELLED => ErrorCode::REQUEST_CANCELLED,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    acp::Error::new(number, printable(&error.to_string()))
}

/// If the editor has gone, the end of its input says so.
pub fn respond(responder: Responder, result: Result<impl Serialize>) {
    let result = result.and_then(|response| Ok(serde_json::to_value(response)?));
    let _ = responder.respond_with_result(result.map_err(|error| of(&error)));
}

pub fn invalid(cause: impl Into<String>) -> Error {
    Error::new(code::INVALID, cause)
}

pub fn not_open(session: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("session {session:.80} is not open"))
        .remedy("load it first, or begin a new one")
}
