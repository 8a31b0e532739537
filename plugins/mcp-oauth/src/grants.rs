//! The requests to an authorisation server that need no person. They are made here and not by
//! rmcp, whose refresh would have to discover the server again to know its `resource`.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_mcp_contract::auth::{Grant, NEEDS_LOGIN};
use harness_sdk::prelude::*;
use harness_seams::http::{NETWORK, Request, shown};
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::assertion;
use crate::discovery::Authority;
use crate::store::{Origin, Tokens, now};
use crate::target::Target;
use crate::transport::{Transport, quoted};

const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The fields of a form that are no secret.
const PLAIN: [&str; 5] = ["grant_type", "resource", "scope", "client_id", "token_type_hint"];
/// The answers after which a refresh token is of no more use (RFC 6749, section 5.2).
const FINAL: [&str; 3] = ["invalid_grant", "unauthorized_client", "unsupported_grant_type"];

type Form = Vec<(&'static str, String)>;

/// Fails with [`NEEDS_LOGIN`] only if the authorisation server says that it will never work.
pub(crate) async fn refresh(
    cx: &Context,
    target: &Target,
    old: &Tokens,
    with: &Secret,
) -> Result<Tokens> {
    let origin = &old.origin;
    let form = vec![
        ("grant_type", "refresh_token".into()),
        ("refresh_token", with.expose().into()),
        ("resource", origin.resource.clone()),
    ];
    let answer = post(cx, target, origin, &origin.token_endpoint, form).await.map_err(|error| {
        let said = error.details["error"].as_str().unwrap_or_default();
        // A configured secret can be put right; a registration that has lapsed can't.
        let has_lapsed = said == "invalid_client" && target.settings.client_secret.is_none();
        if has_lapsed || FINAL.contains(&said) { error.recode(NEEDS_LOGIN) } else { error }
    })?;
    let mut new = read(&answer, origin.clone(), old.scopes.clone())?;
    new.refresh_token.get_or_insert_with(|| with.clone());
    Ok(new)
}

/// Gets a token with the credentials that the config names.
pub(crate) async fn unattended(
    cx: &Context,
    target: &Target,
    authority: Authority,
) -> Result<Tokens> {
    let (settings, Authority { origin, issuer, scopes, .. }) = (&target.settings, authority);
    let lacks = |what: &str| Error::config(format!("its `oauth.grant` needs {what}"));
    let mut form = vec![("resource", origin.resource.clone())];
    form.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
    if settings.grant == Grant::JwtBearer {
        let file = settings.assertion_file.as_ref().ok_or_else(|| lacks("an `assertion_file`"))?;
        form.push(("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()));
        form.push(("assertion", assertion::read(file)?));
    } else {
        let client = origin.client_id.as_ref().ok_or_else(|| lacks("a `client_id`"))?;
        form.push(("grant_type", "client_credentials".into()));
        match (&settings.client_secret, &settings.private_key_file) {
            (Some(_), None) => {}
            (None, Some(file)) => {
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.push(("client_assertion_type", kind.into()));
                form.push(("client_assertion", assertion::sign(file, client, &issuer)?));
            }
            _ => return Err(lacks("either a `client_secret` or a `private_key_file`")),
        }
    }
    let answer = post(cx, target, &origin, &origin.token_endpoint, form).await?;
    Ok(Tokens { refresh_token: None, ..read(&answer, origin, scopes)? })
}

/// Tells the issuer to end the grant, if it has a place for that (RFC 7009).
pub(crate) async fn revoke(cx: &Context, target: &Target, tokens: &Tokens) -> Result<()> {
    let Some(endpoint) = &tokens.origin.revocation_endpoint else { return Ok(()) };
    let (token, hint) = match &tokens.refresh_token {
        Some(token) => (token, "refresh_token"),
        None => (&tokens.access_token, "access_token"),
    };
    let form = vec![("token", token.expose().into()), ("token_type_hint", hint.into())];
    cx.timeout(REVOKE_TIMEOUT, post(cx, target, &tokens.origin, endpoint, form)).await?.map(drop)
}

/// The tokens in a token endpoint's answer.
pub(crate) fn read(answer: &Value, origin: Origin, scopes: Vec<String>) -> Result<Tokens> {
    let token = |name: &str| {
        let fits_a_header = |text: &&str| text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let text = answer[name].as_str().filter(|text| !text.is_empty()).filter(fits_a_header);
        text.map(|text| Secret::from(text.to_owned()))
    };
    let is_bound = answer["token_type"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("dpop"));
    let Some(access_token) = token("access_token").filter(|_| !is_bound) else {
        let place = quoted(&shown(&origin.token_endpoint));
        return Err(Error::failed(format!("{place} answered with no bearer token")));
    };
    Ok(Tokens {
        access_token,
        refresh_token: token("refresh_token"),
        issued_at: now(),
        expires_in: lifetime(answer),
        scopes,
        origin,
    })
}

/// In seconds. Some write 0 for a token that does not expire.
pub(crate) fn lifetime(answer: &Value) -> Option<u64> {
    let life = &answer["expires_in"];
    let life = life.as_f64().or_else(|| life.as_str()?.parse().ok());
    life.filter(|it| *it >= 1.0).map(|it| it as u64)
}

/// Posts `form` as the client. A refusal has its OAuth code in `details.error`.
async fn post(
    cx: &Context,
    target: &Target,
    origin: &Origin,
    url: &str,
    mut form: Form,
) -> Result<Value> {
    let mut headers = vec![
        ("content-type".to_owned(), "application/x-www-form-urlencoded".to_owned()),
        ("accept".to_owned(), "application/json".to_owned()),
    ];
    let secret = origin.client_secret.as_ref().or(target.settings.client_secret.as_ref());
    let secret = secret.map(Secret::expose);
    match (&origin.client_id, secret) {
        (Some(id), Some(secret)) if !origin.posts_secret => {
            let [id, secret] =
                [id, secret].map(|it| String::from_iter(byte_serialize(it.as_bytes())));
            let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
            headers.push(("authorization".into(), format!("Basic {pair}")));
        }
        (Some(id), secret) => {
            form.push(("client_id", id.clone()));
            form.extend(secret.map(|secret| ("client_secret", secret.into())));
        }
        (None, _) => {}
    }
    let body = Serializer::new(String::new()).extend_pairs(&form).finish();
    let request = Request::new("POST", url).headers(headers).body(Blob::from(body));
    let response = Transport::new(cx, &target.reach).send(request).await?;
    let (status, place) = (response.status(), quoted(&shown(url)));
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    if status.is_server_error() || status == http::StatusCode::TOO_MANY_REQUESTS {
        return Err(Error::new(NETWORK, format!("{place} answered {status}")).retryable());
    }
    let Some(error) = answer["error"].as_str() else {
        let refused = || Error::failed(format!("{place} answered {status}"));
        return if status.is_success() { Ok(answer) } else { Err(refused()) };
    };
    let said =
        answer["error_description"].as_str().map_or(error.into(), |it| format!("{error}: {it}"));
    let sent = form.iter().filter(|(name, _)| !PLAIN.contains(name)).map(|(_, it)| it.as_str());
    let said = sent.chain(secret).fold(said, |said, secret| said.replace(secret, "***"));
    Err(Error::new(code::DENIED, format!("{place} answered {}", quoted(&said)))
        .remedy("check the server's `oauth` settings")
        .details(json!({ "error": error })))
}
