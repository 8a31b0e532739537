//! A request's body: JSON, text, a file or a form.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness_sdk::prelude::*;
use harness_seams::apis::{Location, Operation, Parameter, Style};
use harness_seams::artifacts::{self, Artifacts};
use harness_seams::session::events::UserAttachment;
use harness_seams::session::{Event, EventData, Read, Session};

use crate::invalid;
use crate::request::{assignments, given, named};
use crate::style::plain;

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";
const BYTES: &str = "application/octet-stream";
const MAX_BYTES: usize = 64 << 20;

struct File {
    name: String,
    media_type: String,
    bytes: Vec<u8>,
}

pub fn file_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "attachment": { "type": "string", "description": "The name of a file that the user attached. Or give `text` or `base64`." },
            "filename": { "type": "string" },
            "text": { "type": "string" },
            "base64": { "type": "string" },
        },
        "additionalProperties": false,
    })
}

/// Its media type and its bytes, if the operation has one.
pub async fn of(
    cx: &Context,
    operation: &Operation,
    arguments: &Value,
) -> Result<Option<(String, Vec<u8>)>> {
    let media_type = operation.media_type.clone();
    let whole = given(operation, arguments, Location::Body).next();
    let wants_json = |it: &Parameter| {
        it.location == Location::Body && it.style == Style::Json && it.schema["type"] == "object"
    };
    Ok(match whole {
        Some((parameter, value)) if parameter.style == Style::File => {
            let file = file(cx, value).await?;
            Some((if media_type.is_empty() { file.media_type } else { media_type }, file.bytes))
        }
        Some((parameter, value)) if parameter.style == Style::Json => {
            Some((media_type, value.to_string().into()))
        }
        Some((_, value)) => Some((media_type, plain(value).into())),
        None if media_type == MULTIPART => Some(multipart(cx, operation, arguments).await?),
        None if media_type == FORM => {
            Some((media_type, assignments(operation, arguments, Location::Form)?.join("&").into()))
        }
        // Servers that call a body optional often still parse it.
        None if operation.changes_data
            && operation.method != "DELETE"
            && operation.parameters.iter().any(wants_json) =>
        {
            Some((media_type, b"{}".into()))
        }
        None => None,
    })
}

async fn multipart(
    cx: &Context,
    operation: &Operation,
    arguments: &Value,
) -> Result<(String, Vec<u8>)> {
    let boundary = uuid::Uuid::new_v4().simple().to_string();
    let quoted = |text: &str| {
        text.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
    };
    let mut body = Vec::new();
    let mut add = |name: &str, more: String, bytes: &[u8]| {
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{more}\r\n\r\n",
            quoted(name)
        );
        body.extend([head.as_bytes(), bytes, b"\r\n"].concat());
        if body.len() > MAX_BYTES {
            Err(invalid(format!("the body would have more than {} MiB", MAX_BYTES >> 20)))
        } else {
            Ok(())
        }
    };
    let fields = Vec::from_iter(given(operation, arguments, Location::Form));
    for (parameter, value) in fields {
        if parameter.style == Style::File {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let File { name, media_type, bytes } = file(cx, value).await?;
                add(
                    &parameter.name,
                    format!(
                        "; filename=\"{}\"\r\nContent-Type: {}",
                        quoted(&name),
                        quoted(&media_type)
                    ),
                    &bytes,
                )?;
            }
            continue;
        }
        let more =
            if parameter.style == Style::Json { "\r\nContent-Type: application/json" } else { "" };
        for (name, text) in named(operation, parameter, value, str::to_owned)? {
            add(&name, more.into(), text.as_bytes())?;
        }
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    Ok((format!("{MULTIPART}; boundary={boundary}"), body))
}

async fn file(cx: &Context, value: &Value) -> Result<File> {
    let text = |key: &str| value[key].as_str();
    let unnamed = |media_type: &str, bytes| File {
        name: "file".into(),
        media_type: media_type.into(),
        bytes,
    };
    let mut file = match (text("attachment"), text("text"), text("base64")) {
        (Some(name), None, None) => attachment(cx, name).await?,
        (None, Some(text), None) => unnamed("text/plain; charset=utf-8", text.into()),
        (None, None, Some(data)) => unnamed(
            BYTES,
            BASE64_STANDARD
                .decode(data)
                .map_err(|error| invalid(format!("`base64` is not base64: {error}")))?,
        ),
        _ => return Err(invalid("a file needs exactly one of `attachment`, `text` and `base64`")),
    };
    file.name = text("filename").map_or(file.name, String::from);
    Ok(file)
}

async fn attachment(cx: &Context, name: &str) -> Result<File> {
    let events =
        cx.service::<Session>().events(Read::new().types([UserAttachment::TYPE.into()])).await?;
    let all = Vec::from_iter(events.iter().filter_map(Event::get::<UserAttachment>));
    let Some(found) = all.iter().rfind(|it| it.name == name) else {
        let names = json!(Vec::from_iter(all.iter().rev().take(20).map(|it| &it.name)));
        return Err(invalid(format!("the user attached no file named {name:?}"))
            .remedy(format!("These are attached: {names}")));
    };
    let read =
        cx.service::<Artifacts>().read(artifacts::Read::new(&found.location, found.size)).await;
    let gone = || {
        invalid(format!("{name:?} is no longer kept")).remedy("Ask the user to attach it again.")
    };
    let chunk =
        read.ok().filter(|chunk| chunk.bytes.len() as u64 == found.size).ok_or_else(gone)?;
    let media_type = if found.media_type.is_empty() { BYTES } else { &found.media_type };
    Ok(File { name: name.into(), media_type: media_type.into(), bytes: chunk.bytes.to_vec() })
}
