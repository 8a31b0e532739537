//! An operation and its arguments as a request. No argument can change its host, its path's shape or who calls.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness_sdk::prelude::*;
use harness_seams::apis::{Auth, Location, Operation, Parameter, Token};
use harness_seams::http::Request;
use percent_encoding::percent_decode_str;

use crate::invalid;
use crate::style::{encoded, pairs, single};

const MAX_URL_BYTES: usize = 16 << 10;
/// They say who calls, frame the message, or make a proxy or a framework route it elsewhere.
const RESERVED_HEADERS: &str = "authorization proxy-authorization cookie host content-type content-length \
    content-encoding accept-encoding transfer-encoding connection upgrade te trailer expect forwarded x-real-ip \
    x-http-method x-http-method-override x-method-override x-original-url x-rewrite-url \
    remote-user x-remote-user";

/// Whether the model may never set this.
pub fn is_reserved(location: Location, name: &str, auth: &Auth) -> bool {
    // `token[]` is `token` to some frameworks, `_` in a header is `-`, and to PHP so is a dot.
    let folded = |name: &str| {
        name.split('[')
            .next()
            .unwrap_or_default()
            .trim()
            .to_lowercase()
            .replace(['_', '.', ' '], "-")
    };
    let name = folded(name);
    // Many frameworks read a form and the query as one.
    let location = if location == Location::Form { Location::Query } else { location };
    auth.token
        .as_ref()
        .is_some_and(|token| token.location == location && folded(&token.name) == name)
        || match location {
            Location::Header => {
                name.starts_with("x-forwarded-")
                    || RESERVED_HEADERS.split_whitespace().any(|it| it == name)
            }
            Location::Query => ["-method", "access-token"].contains(&&*name),
            _ => false,
        }
}

/// The names between braces.
pub fn placeholders(path: &str) -> impl Iterator<Item = &str> {
    path.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or_default())
}

/// Whether a server, or a proxy before it, could take a part of `path` for `.` or `..`.
pub fn climbs(path: &str) -> bool {
    decoded(path)
        .split(['/', '\\'])
        .any(|part| matches!(part.split(';').next().unwrap_or_default().trim(), "." | ".."))
}

/// As it is after a proxy or two have each decoded it.
fn decoded(text: &str) -> String {
    (0..3)
        .fold(text.to_owned(), |text, _| percent_decode_str(&text).decode_utf8_lossy().into_owned())
}

/// The arguments that were given for these places.
pub fn given<'a>(
    operation: &'a Operation,
    arguments: &'a Value,
    location: Location,
) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
    let here = operation.parameters.iter().filter(move |it| it.location == location);
    here.filter_map(|it| Some((it, arguments.get(it.key()).filter(|value| !value.is_null())?)))
}

/// Names and escaped values. An object's own keys become names, so each is checked.
pub fn named(
    operation: &Operation,
    parameter: &Parameter,
    value: &Value,
    escape: fn(&str) -> String,
) -> Result<Vec<(String, String)>> {
    let all = pairs(parameter, value, escape);
    // To most servers no filter means all, so "delete none" would become "delete all".
    if all.is_empty() && operation.changes_data {
        let cause = format!("`{}` is empty, and would not be sent at all", parameter.key());
        return Err(invalid(cause).remedy("Leave it out only if the call is right without it."));
    }
    match all.iter().find(|(name, _)| is_reserved(parameter.location, name, &operation.auth)) {
        Some((name, _)) => {
            Err(invalid(format!("`{}` may not have the key `{name:.80}`", parameter.key())))
        }
        None => Ok(all),
    }
}

/// Each `name=value` of a query, the cookies or a form.
pub fn assignments(
    operation: &Operation,
    arguments: &Value,
    location: Location,
) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for (parameter, value) in given(operation, arguments, location) {
        let pairs = named(operation, parameter, value, encoded)?;
        all.extend(pairs.into_iter().map(|(name, value)| format!("{}={value}", encoded(&name))));
    }
    Ok(all)
}

/// The request without its body, and its path for messages.
pub fn head(
    base: &str,
    operation: &Operation,
    arguments: &Value,
    token: Option<&str>,
) -> Result<(Request, String)> {
    let path = path(operation, arguments)?;
    let mut query = assignments(operation, arguments, Location::Query)?;
    let mut cookies = assignments(operation, arguments, Location::Cookie)?;
    let headers = given(operation, arguments, Location::Header)
        .map(|(it, value)| (it.name.clone(), single(it, value, str::to_owned)));
    let mut headers = Vec::from_iter(headers);
    if let Some((name, _)) =
        headers.iter().find(|(_, value)| value.contains(|it: char| it.is_control() && it != '\t'))
    {
        return Err(invalid(format!("`{name}` is a header, and can't have a line break")));
    }
    if let Some((place, token)) = operation.auth.token.as_ref().zip(token) {
        let value = presented(place, token);
        match place.location {
            Location::Query => query.push(format!("{}={}", encoded(&place.name), encoded(&value))),
            // As it is, since that is how the server set it.
            Location::Cookie => {
                cookies.push(format!("{}={}", place.name, value.replace(';', "%3B")))
            }
            _ => headers.push((place.name.clone(), value)),
        }
    }
    headers.extend((!cookies.is_empty()).then(|| ("cookie".into(), cookies.join("; "))));
    headers.push(("accept-encoding".into(), "identity".into()));
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("accept")) {
        headers.push(("accept".into(), "application/json, */*;q=0.8".into()));
    }
    let url = format!("{base}{path}{}{}", if query.is_empty() { "" } else { "?" }, query.join("&"));
    if url.len() > MAX_URL_BYTES {
        return Err(invalid(format!("the URL would have more than {MAX_URL_BYTES} bytes")));
    }
    Ok((Request::new(&operation.method, url).headers(headers).unredirected(true), path))
}

/// The token with its prefix, which the caller may have put there already.
pub fn presented(place: &Token, token: &str) -> String {
    let has_prefix = token
        .get(..place.prefix.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(&place.prefix));
    match place.prefix.as_str() {
        _ if has_prefix => token.into(),
        "Basic " if token.contains(':') => format!("Basic {}", BASE64_STANDARD.encode(token)),
        prefix => format!("{prefix}{token}"),
    }
}

fn path(operation: &Operation, arguments: &Value) -> Result<String> {
    let mut path = operation.path.clone();
    for (parameter, value) in given(operation, arguments, Location::Path) {
        let written = single(parameter, value, encoded);
        // To a server that decodes first, a lone `/` is as empty.
        if written.replace("%2F", "").replace("%20", "").is_empty() {
            return Err(invalid(format!(
                "`{}` is a part of the path, and can't be empty",
                parameter.key()
            )));
        }
        // Many servers decode `%2F` before they choose a route, and would reach one that was never picked.
        if !parameter.slashes && decoded(&written).contains(['/', '\\']) {
            return Err(invalid(format!(
                "`{}` is one part of the path, and can't have a slash",
                parameter.key()
            ))
            .remedy(
                "If this operation does take one, an admin can set `slashes` on that parameter.",
            ));
        }
        // Braces are escaped, so no value is taken for a later placeholder.
        path = path.replace(&format!("{{{}}}", parameter.name), &written);
    }
    if let Some(missing) = placeholders(&path).next() {
        return Err(invalid(format!("`{missing}` is missing")));
    }
    if climbs(&path) {
        return Err(invalid("a part of the path can't be `.` or `..`"));
    }
    Ok(path)
}
