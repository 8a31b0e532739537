//! Finds a server's authorisation server, and what to ask it for.

use harness_sdk::prelude::*;
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata};
use url::Url;

use crate::reach::TRY_A_KEY;
use crate::scopes;
use crate::store::{Origin, Record};
use crate::target::Target;
use crate::transport::{Transport, quoted};

pub(crate) const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";

const OFFLINE_ACCESS: &str = "offline_access";

pub(crate) struct Authority {
    pub manager: AuthorizationManager,
    pub transport: Arc<Transport>,
    pub metadata: AuthorizationMetadata,
    /// Its `issuer`, or its token endpoint if it publishes no metadata.
    pub issuer: String,
    pub scopes: Vec<String>,
    /// With the configured client, if there is one.
    pub origin: Origin,
}

impl Authority {
    pub async fn find(cx: &Context, target: &Target, record: &Record) -> Result<Self> {
        let (settings, transport) = (&target.settings, Arc::new(Transport::new(cx, &target.reach)));
        let failed = |error| transport.explain(error).context("cannot find out how to sign in");
        let server = target.reach.server.as_str();
        let manager = AuthorizationManager::new_with_oauth_http_client(server, transport.clone());
        let mut manager = manager.await.map_err(failed)?;
        if let Some(issuer) = &settings.issuer {
            manager.set_expected_issuer(issuer).map_err(failed)?;
        }
        let found = manager.resolve_metadata_from_challenge(record.challenge.as_deref()).await;
        let found = found.map_err(failed)?;
        if !found.source.is_discovered() && record.challenge.is_none() {
            return Err(Error::new(code::UNSUPPORTED, "the server offers no way to sign in")
                .remedy(TRY_A_KEY));
        }
        let metadata = found.metadata;
        target.reach.check(&metadata.token_endpoint)?;
        let issuer = metadata.issuer.clone().unwrap_or_else(|| metadata.token_endpoint.clone());
        check_unmoved(target, record, &issuer)?;

        let resource = resource(&mut manager, &metadata).await.map_err(failed)?;
        // Read while the metadata names no scopes, or rmcp would add `offline_access` to any grant.
        let named = manager.select_initial_scopes(&[]).await;
        manager.set_metadata(metadata.clone());
        let wanted = record.wanted.iter().filter(|it| *it != OFFLINE_ACCESS);
        let mut scopes = match &settings.scopes[..] {
            [] if record.issuer.as_ref().is_some_and(|last| *last != issuer) => {
                scopes::union(&named)
            }
            [] => scopes::union(named.iter().chain(wanted)),
            chosen => scopes::union(chosen),
        };
        // Some issue a refresh token only for this scope. Alone, it would displace the default ones.
        let offline = OFFLINE_ACCESS.to_owned();
        let offers = metadata.scopes_supported.as_ref().is_some_and(|all| all.contains(&offline));
        if offers && !target.is_unattended() && !scopes.is_empty() && !scopes.contains(&offline) {
            scopes.push(offline);
        }
        let origin = origin(&metadata, resource.unwrap_or_else(|| server.into()), target);
        Ok(Self { manager, transport, metadata, issuer, scopes, origin })
    }

    /// Whether its metadata has this flag set.
    pub fn has(&self, flag: &str) -> bool {
        self.metadata.additional_fields.get(flag).is_some_and(|value| *value == true)
    }
}

/// Credentials from the config belong to one authorisation server, though it does not say which.
fn check_unmoved(target: &Target, record: &Record, issuer: &str) -> Result<()> {
    let settings = &target.settings;
    let is_registered = settings.client_id.as_ref().is_some_and(|id| !id.starts_with("https://"));
    let is_bound = is_registered || settings.client_secret.is_some() || target.is_unattended();
    match record.issuer.as_deref() {
        Some(last) if last != issuer && is_bound && settings.issuer.is_none() => {
            let (last, issuer) = (quoted(last), quoted(issuer));
            let cause = format!("the server now names {issuer}, but its client is one of {last}");
            Err(Error::new(code::DENIED, cause)
                .remedy("if that is right, register a client there, and set `oauth.issuer` to it"))
        }
        _ => Ok(()),
    }
}

/// The server's name for itself, exactly as published. rmcp tells it only in an authorisation URL.
async fn resource(
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
) -> Result<Option<String>, rmcp::transport::auth::AuthError> {
    let mut plain = AuthorizationMetadata::default();
    plain.issuer.clone_from(&metadata.issuer);
    plain.token_endpoint.clone_from(&metadata.token_endpoint);
    plain.authorization_endpoint.clone_from(&metadata.token_endpoint);
    plain.code_challenge_methods_supported = Some(vec!["S256".into()]);
    manager.set_metadata(plain);
    manager.configure_client_id("none")?;
    Ok(parameter(&Url::parse(&manager.get_authorization_url(&[]).await?)?, "resource"))
}

fn origin(metadata: &AuthorizationMetadata, resource: String, target: &Target) -> Origin {
    let field = |name: &str| metadata.additional_fields.get(name);
    let methods = field(AUTH_METHODS).and_then(Value::as_array);
    let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
    Origin {
        token_endpoint: metadata.token_endpoint.clone(),
        revocation_endpoint: field("revocation_endpoint").and_then(Value::as_str).map(String::from),
        resource,
        client_id: target.settings.client_id.clone(),
        client_secret: None,
        posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
    }
}

/// The last value of `name` in the query.
pub(crate) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
}
