//! Signing in with a browser: the authorisation code grant, with PKCE.

use std::time::Duration;

use harness_mcp_contract::auth::Login;
use harness_sdk::prelude::*;
use rmcp::transport::auth::OAuthClientConfig;
use url::Url;

use crate::callback::Callback;
use crate::discovery::{AUTH_METHODS, Authority, parameter};
use crate::keeper::Keeper;
use crate::reach::TRY_A_KEY;
use crate::target::Target;
use crate::transport::quoted;
use crate::{browser, grants};

const CLIENT_NAME: &str = "harness";

pub(crate) async fn run(
    cx: &Context,
    keeper: &Keeper,
    target: &Target,
    login: &Login,
    patience: Duration,
) -> Result<()> {
    let mut authority = Authority::find(cx, target, &target.slot.read()?).await?;
    target.reach.check(&authority.metadata.authorization_endpoint)?;
    let callback = Callback::listen(&target.settings).await?;
    choose_client(&mut authority, target, &callback.redirect_uri).await?;
    let scopes = Vec::from_iter(authority.scopes.iter().map(String::as_str));
    let url = authority.manager.get_authorization_url(&scopes).await;
    let url = target.reach.check(&url.map_err(|error| authority.transport.explain(error))?)?;
    let state = parameter(&url, "state").ok_or_else(|| Error::failed("the URL has no state"))?;

    let shown = login.show.call(cx, &url.to_string());
    if !login.no_browser {
        browser::open(&url);
    }
    let pasted = async {
        let Some(text) = shown.await? else { return std::future::pending().await };
        let url = Url::parse(text.trim()).ok();
        url.filter(|url| parameter(url, "state").as_ref() == Some(&state)).ok_or_else(|| {
            Error::new(code::INVALID, "that address does not come from this sign-in").remedy(
                format!("run {} again, and open the URL that it prints", target.command("login")),
            )
        })
    };
    let returned = async {
        tokio::select! {
            biased;
            url = pasted => url.map(|url| (url, None)),
            (url, visitor) = callback.wait(&state) => Ok((url, Some(visitor))),
        }
    };
    let (redirect, visitor) = cx.timeout(patience, returned).await.map_err(|_| {
        let cause = format!("the browser did not come back in {} s", patience.as_secs());
        Error::new(code::TIMEOUT, cause)
            .remedy("try again; from another machine's browser, paste the address that it ends at")
    })??;

    let outcome = finish(keeper, target, authority, &redirect, &state).await;
    match (visitor, &outcome) {
        (Some(visitor), Ok(())) => {
            let text = format!("You are signed in to {}. You can close this page.", target.name);
            visitor.show(200, &text).await;
        }
        (Some(visitor), Err(error)) => {
            visitor
                .show(400, &format!("Signing in to {} failed: {}", target.name, error.message))
                .await;
        }
        (None, _) => {}
    }
    outcome
}

/// Uses the configured client, or registers one. A registration is never reused: if it had
/// lapsed, only the browser would be told.
async fn choose_client(
    authority: &mut Authority,
    target: &Target,
    redirect_uri: &str,
) -> Result<()> {
    let (settings, transport) = (&target.settings, authority.transport.clone());
    let secret = settings.client_secret.as_ref().map(|secret| secret.expose().to_owned());
    let registers = authority.metadata.registration_endpoint.is_some();
    let reads_documents = authority.has("client_id_metadata_document_supported");
    let is_unread = |id: &str| id.starts_with("https://") && secret.is_none() && !reads_documents;
    if let Some(id) = settings.client_id.as_ref().filter(|id| !(registers && is_unread(id))) {
        let mut client = OAuthClientConfig::new(id, redirect_uri);
        client.client_secret = secret;
        return authority
            .manager
            .configure_client(client)
            .map_err(|error| transport.explain(error));
    }
    if secret.is_some() {
        return Err(Error::config("`oauth.client_secret` is set without a `client_id`"));
    }
    let by_hand = "register one with the redirect URI http://localhost:PORT/callback, and set \
                   `oauth.client_id` and `oauth.callback_port`";
    if !registers {
        let cause = format!("{} registers no client by itself", quoted(&authority.issuer));
        return Err(Error::config(cause).remedy(by_hand));
    }
    let scopes = Vec::from_iter(authority.scopes.iter().map(String::as_str));
    let client = authority.manager.register_client(CLIENT_NAME, redirect_uri, &scopes).await;
    let client = client.map_err(|error| {
        let error = transport.explain(error).context("cannot register a client");
        if authority.metadata.issuer.is_none() && error.is(code::FAILED) {
            return error.context("the server publishes no way to sign in").remedy(TRY_A_KEY);
        }
        if error.is(code::FAILED) { error.remedy(by_hand) } else { error }
    })?;
    if let Some(method) = transport.registered_method.get() {
        let mut metadata = authority.metadata.clone();
        metadata.additional_fields.insert(AUTH_METHODS.into(), json!([method]));
        authority.manager.set_metadata(metadata);
        authority.manager.configure_client(client.clone()).map_err(|it| transport.explain(it))?;
        authority.origin.posts_secret = method == "client_secret_post";
    }
    authority.origin.client_id = Some(client.client_id);
    authority.origin.client_secret = client.client_secret.map(Secret::from);
    Ok(())
}

async fn finish(
    keeper: &Keeper,
    target: &Target,
    authority: Authority,
    redirect: &Url,
    state: &str,
) -> Result<()> {
    let issuer = parameter(redirect, "iss");
    let Some(code) = parameter(redirect, "code") else {
        // An error from another issuer is not shown (RFC 9207).
        let must_name = authority.has("authorization_response_iss_parameter_supported");
        let is_theirs = issuer.map_or(!must_name, |issuer| issuer == authority.issuer);
        return Err(declined(target, Some(redirect).filter(|_| is_theirs)));
    };
    let answer =
        authority.manager.exchange_code_for_token_with_issuer(&code, state, issuer.as_deref());
    let answer = answer.await.map_err(|error| authority.transport.explain(error))?;
    let tokens = grants::read(&json!(answer), authority.origin, authority.scopes)?;
    keeper.keep(target, authority.issuer, tokens).await
}

fn declined(target: &Target, redirect: Option<&Url>) -> Error {
    let said = ["error", "error_description"].map(|name| parameter(redirect?, name));
    let remedy = match said[0].as_deref() {
        Some("invalid_scope") => {
            format!(
                "set `oauth.scopes`, or forget those of earlier calls with {}",
                target.command("logout")
            )
        }
        _ => format!("run {} to try again", target.command("login")),
    };
    let cause = match &*Vec::from_iter(said.into_iter().flatten()).join(": ") {
        "" => "the browser came back with no code".to_owned(),
        said => format!("the sign-in was refused: {}", quoted(said)),
    };
    Error::new(code::DENIED, cause).remedy(remedy)
}
