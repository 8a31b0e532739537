//! What a review makes of a draft, and what any API must be before it is used.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::apis::{Api, Location, Mode, Operation, Review};
use url::Url;

use crate::request::{climbs, is_reserved, placeholders};
use crate::{invalid, spec, toolset};

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
const MAX_PATH_BYTES: usize = 2000;

pub fn apply(review: Review) -> Result<Api> {
    let Review { mut api, operations, name, target, credential_key, token, read_only, .. } = review;
    let known: HashSet<&str> = api.operations.iter().map(|it| it.name.as_str()).collect();
    if let Some(unknown) =
        operations.iter().chain(&read_only).find(|name| !known.contains(name.as_str()))
    {
        let error = invalid(format!("the draft has no operation `{unknown:.80}`"));
        return Err(match harness_schema::nearest(unknown, known) {
            Some(near) => error.remedy(format!("did you mean `{near}`?")),
            None => error,
        });
    }
    if operations.is_empty() {
        return Err(invalid("no operation is picked").remedy("name at least one"));
    }
    // Many specs say nothing of a token that every operation needs.
    let is_silent = api.operations.iter().all(|it| it.auth.mode == Mode::None);
    let needs_token = is_silent && (credential_key.is_some() || token.is_some());
    api.name = name.unwrap_or(api.name);
    api.target = target.unwrap_or(api.target);
    let picked = HashSet::<String>::from_iter(operations);
    api.operations.retain(|operation| picked.contains(&operation.name));
    for Operation { name, auth, parameters, changes_data, .. } in &mut api.operations {
        *changes_data &= !read_only.contains(name);
        if needs_token {
            (auth.mode, auth.token) = (Mode::Caller, Some(spec::bearer()));
        }
        if auth.mode != Mode::None {
            // By default no two APIs share a key, so one's token never goes to another.
            auth.credential_key.clone_from(credential_key.as_ref().unwrap_or(&api.name));
            auth.token = token.clone().or(auth.token.take());
        }
        parameters.retain(|it| !is_reserved(it.location, &it.name, auth));
    }
    let used = api.operations.iter().flat_map(|it| &it.parameters).map(|it| &it.schema);
    api.schemas = toolset::referred(&api.schemas, used, usize::MAX);
    vet(&api).map(|()| api)
}

pub fn vet(api: &Api) -> Result<()> {
    let is_legal = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    if !(1..=32).contains(&api.name.len()) || !api.name.chars().all(is_legal) {
        return Err(invalid(format!("an API can't be named {:?}", format!("{:.80}", api.name)))
            .remedy("use 1 to 32 letters, digits, `-` and `_`"));
    }
    base(&api.target, &api.base_path)
        .map_err(|error| error.context(format!("the API `{}`", api.name)))?;
    let mut names = HashSet::new();
    for operation in &api.operations {
        let vetted = if names.insert(&operation.name) {
            vet_operation(operation)
        } else {
            Err("another has its name".into())
        };
        vetted.map_err(|why| {
            invalid(format!(
                "the operation `{:.80}` of `{}` can't be used: {why}",
                operation.name, api.name
            ))
        })?;
    }
    Ok(())
}

/// What an operation's path is added to. It does not end in `/`.
pub fn base(target: &str, base_path: &str) -> Result<String> {
    let remedy = "write it like `https://erp.example.com/api`, with no user, password or query";
    let is_fit = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().or(url.fragment()).is_none()
    };
    let cause = if target.is_empty() {
        "no target is given"
    } else {
        "its target is no plain http or https URL"
    };
    let mut url =
        Url::parse(target).ok().filter(is_fit).ok_or_else(|| invalid(cause).remedy(remedy))?;
    if url.path() == "/" && !target.trim_end().ends_with('/') {
        url.set_path(base_path);
    }
    Ok(url.as_str().trim_end_matches('/').into())
}

pub fn vet_operation(operation: &Operation) -> Result<(), String> {
    let Operation { method, path, auth, parameters, .. } = operation;
    let has =
        |name: &str| parameters.iter().any(|it| it.location == Location::Path && it.name == name);
    let is_sendable = |name: &str| {
        !name.is_empty()
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&it))
    };
    let is_misplaced = |location, name: &str| {
        matches!(location, Location::Header | Location::Cookie) && !is_sendable(name)
    };
    let fault = match () {
        () if !METHODS.contains(&method.as_str()) => {
            format!("the method {method:.20} is never sent")
        }
        () if !path.starts_with('/') || path.len() > MAX_PATH_BYTES => {
            format!("its path must begin with `/`, and have at most {MAX_PATH_BYTES} bytes")
        }
        () if path.contains(['?', '#', '\\']) || climbs(path) => {
            "its path has a query, a backslash or `..`".into()
        }
        () if !placeholders(path).all(has) => {
            "its path has a `{name}` that no parameter fills".into()
        }
        () if parameters.iter().any(|it| is_misplaced(it.location, &it.name)) => {
            "a header's or cookie's name has a character that is not allowed".into()
        }
        () if parameters.iter().any(|it| is_reserved(it.location, &it.name, auth)) => {
            "a parameter is where the token goes, or would steer the request".into()
        }
        () if auth.mode == Mode::None => return Ok(()),
        () => match &auth.token {
            Some(token)
                if !matches!(
                    token.location,
                    Location::Header | Location::Query | Location::Cookie
                ) =>
            {
                "its token must go in a header, query or cookie".into()
            }
            Some(token) if token.name.is_empty() || is_misplaced(token.location, &token.name) => {
                "its token's place has no legal name".into()
            }
            Some(_) if !auth.credential_key.is_empty() => return Ok(()),
            _ => "its `auth` needs a `credentialKey` and a `token`".into(),
        },
    };
    Err(fault)
}
