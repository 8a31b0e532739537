//! An MCP server that wants a token, and its authorisation server, on one loopback port.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

type Form = BTreeMap<String, String>;

/// The secret of the client `known`, with what must be escaped.
pub const SECRET: &str = "se:cr et&1";

pub struct Guarded {
    server: ModelServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// The only access token that works.
    pub access: Option<String>,
    /// The only refresh token that works. Each use replaces it.
    pub refresh: Option<String>,
    /// The token endpoint answers with this instead.
    pub outage: Option<Reply>,
    /// The issuer's path.
    pub tenant: &'static str,
    /// Replaces parts of the issuer's metadata.
    pub metadata: Vec<(&'static str, Value)>,
    /// The `grant_type` of each request for tokens.
    pub grants: Vec<String>,
    /// The scopes of the last grant.
    pub scope: String,
    consent: Form,
    issued: usize,
}

impl Guarded {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        Self { server: ModelServer::with(move |it| shared.lock().unwrap().answer(it)), state }
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.server.origin())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        let origin = format!("http://{}", request.header("host").unwrap());
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let form = if query.is_empty() { &request.raw } else { query.as_bytes() };
        let form = Form::from_iter(form_urlencoded::parse(form).into_owned());
        let issuer = format!("{origin}{}", self.tenant);
        // With no path, which a URL parser would change.
        let names_resource = form.get("resource") == Some(&origin);
        match path {
            "/mcp" => self.serve(request, &origin),
            "/resource" => ok(json!({"resource": origin, "authorization_servers": [issuer]})),
            _ if path == format!("/.well-known/oauth-authorization-server{}", self.tenant) => {
                let mut metadata = json!({
                    "issuer": issuer, "authorization_response_iss_parameter_supported": true,
                    "code_challenge_methods_supported": ["S256"],
                    "scopes_supported": ["read", "write", "offline_access"],
                });
                for name in ["authorization", "token", "registration", "revocation"] {
                    metadata[format!("{name}_endpoint")] = format!("{origin}/{name}").into();
                }
                self.metadata.iter().for_each(|(key, value)| metadata[key] = value.clone());
                ok(metadata)
            }
            "/registration" => ok(json!({
                "client_id": "registered", "redirect_uris": request.body["redirect_uris"],
                "client_secret": "posted-only", "token_endpoint_auth_method": "client_secret_post",
            })),
            "/authorization" if names_resource && form["code_challenge_method"] == "S256" => {
                let answer = [("code", "the-code"), ("state", &form["state"]), ("iss", &issuer)];
                let back = Url::parse_with_params(&form["redirect_uri"], answer).unwrap();
                self.consent = form;
                Reply::status(302, "").header("location", back.as_str())
            }
            "/token" if names_resource => self.issue(request, &form),
            "/revocation" => {
                self.refresh.take_if(|token| *token == form["token"]);
                ok(json!({}))
            }
            _ => Reply::status(404, "{}"),
        }
    }

    fn issue(&mut self, request: &Request, form: &Form) -> Reply {
        self.grants.push(form["grant_type"].clone());
        if let Some(reply) = self.outage.clone() {
            return reply;
        }
        let basic = format!("Basic {}", BASE64_STANDARD.encode("known:se%3Acr+et%261"));
        let is_known = request.header("authorization") == Some(&basic);
        if !is_known && form.get("client_secret").is_none_or(|it| it != "posted-only") {
            return Reply::status(401, r#"{"error": "invalid_client"}"#);
        }
        let (is_valid, scope) = match &*form["grant_type"] {
            "authorization_code" => {
                let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                let is_same = form["redirect_uri"] == self.consent["redirect_uri"];
                (is_same && proof == self.consent["code_challenge"], &self.consent["scope"])
            }
            "refresh_token" => (self.refresh.as_ref() == Some(&form["refresh_token"]), &self.scope),
            _ => (is_known, &form["scope"]),
        };
        if !is_valid {
            let said = format!("{} is spent", form["refresh_token"]);
            let refusal = json!({"error": "invalid_grant", "error_description": said});
            return Reply::status(400, &refusal.to_string());
        }
        (self.scope, self.issued) = (scope.clone(), self.issued + 1);
        // Plain words, which only a list of known values can mask.
        self.access = Some(format!("open-sesame-{}", self.issued));
        self.refresh = Some(format!("once-more-{}", self.issued));
        // With the wrong types that some issuers use.
        ok(json!({
            "token_type": null, "expires_in": "3600", "scope": [self.scope],
            "access_token": self.access, "refresh_token": self.refresh,
        }))
    }

    /// `look` tells what the server holds. `change` takes the scope `write`.
    fn serve(&self, request: &Request, origin: &str) -> Reply {
        let challenge = |status, more: &str| {
            let value = format!("Bearer resource_metadata=\"{origin}/resource\", {more}");
            Reply::status(status, "{}").header("www-authenticate", &value)
        };
        let sent = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let Some(token) = self.access.as_deref().filter(|token| sent == Some(token)) else {
            return challenge(401, "scope=\"read\"");
        };
        let message = &request.body;
        let result = match message["method"].as_str().unwrap_or_default() {
            "initialize" => json!({
                "protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                "serverInfo": {"name": "guarded", "version": "1"},
            }),
            "notifications/initialized" => return Reply::status(202, ""),
            "tools/list" => {
                let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
                json!({"tools": [tool("look"), tool("change")]})
            }
            "tools/call"
                if message["params"]["name"] == "change" && !self.scope.contains("write") =>
            {
                return challenge(403, "error=\"insufficient_scope\", scope=\"write\"");
            }
            "tools/call" => {
                let text = format!("grant {} is {token}", self.issued);
                json!({"content": [{"type": "text", "text": text}]})
            }
            _ => return Reply::status(if request.method == "POST" { 400 } else { 405 }, ""),
        };
        ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    }
}

fn ok(body: Value) -> Reply {
    Reply::status(200, &body.to_string())
}
