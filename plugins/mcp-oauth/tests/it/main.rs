//! What the command line can't show: several users in one process, and a cancel during a refresh.

#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use harness_mcp_contract::auth::{Account, Login, McpAuth, NEEDS_LOGIN, Refusal, Wanted};
use harness_sdk::Definition;
use harness_sdk::prelude::*;
use harness_seams::http::{Http, HttpProvider, Request, Response};
use harness_seams::scope::{TENANT, USER};
use harness_seams::secrets::known;
use harness_testkit::Bench;
use tokio::sync::Notify;
use url::Url;

const ORIGIN: &str = "https://mcp.example";

/// Stands in for `http`, so nothing is sent anywhere.
#[derive(Default)]
struct Issuer {
    issued: AtomicUsize,
    refresh_began: Notify,
    refresh_may_end: Notify,
}

#[async_trait]
impl HttpProvider for Issuer {
    async fn send(&self, cx: Context, request: Request) -> Result<Response> {
        assert_eq!(request.untrusted.unwrap().allow_private, ["mcp.example:443"]);
        if request.body.is_some_and(|body| body.starts_with(b"grant_type=refresh_token")) {
            self.refresh_began.notify_one();
            cx.unless_cancelled(self.refresh_may_end.notified()).await?;
        }
        let (status, body) = match request.url.strip_prefix(ORIGIN).unwrap() {
            "/.well-known/oauth-authorization-server" => (
                200u16,
                json!({
                    "issuer": ORIGIN, "code_challenge_methods_supported": ["S256"],
                    "authorization_endpoint": format!("{ORIGIN}/authorize"),
                    "token_endpoint": format!("{ORIGIN}/token"),
                }),
            ),
            "/token" => {
                let count = self.issued.fetch_add(1, SeqCst) + 1;
                let [access, refresh] = ["access", "refresh"].map(|it| format!("{it}-{count}"));
                (
                    200,
                    json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh}),
                )
            }
            _ => (404, json!({})),
        };
        Ok(Response::new(
            status,
            Vec::new(),
            cx.stream(futures::stream::iter([Blob::from_json(&body)])),
        ))
    }
}

async fn start() -> (Bench, Arc<Issuer>) {
    let issuer = Arc::new(Issuer::default());
    let provider = issuer.clone();
    let start = move |cx: Context, _| std::future::ready(cx.provide::<Http>(provider.clone()));
    let http = Definition::<NoConfig>::new("http").provides::<Http>().start(start).build();
    let rig = Bench::rig().define(http).plugin(&harness_mcp_oauth::PLUGIN, json!({}));
    (rig.start().await.unwrap(), issuer)
}

fn account(path: &str) -> Account {
    let mut account = Account::new("work", format!("{ORIGIN}{path}"));
    account.settings.client_id = Some("client".into());
    account
}

async fn sign_in(cx: &Context) {
    let paste = cx.handler(async |_, url: String| {
        let query = Url::parse(&url)?.query().unwrap().to_owned();
        Ok(Some(format!("http://localhost/callback?code=code&{query}")))
    });
    let login = Login::new(account("/mcp"), paste).no_browser(true);
    cx.service::<McpAuth>().login(login).await.unwrap();
}

async fn token(cx: &Context, wanted: Wanted) -> Result<Option<String>> {
    Ok(cx.service::<McpAuth>().token(wanted).await?.map(|token| token.expose().into()))
}

#[tokio::test]
async fn a_token_is_for_one_url_user_and_tenant() {
    let (bench, _) = start().await;
    let caller = |tenant, user| {
        bench.cx().narrow(&Scope::default().identity(TENANT, tenant).identity(USER, user)).unwrap()
    };
    let (owner, wanted) = (caller("a", "one"), Wanted::new(account("/mcp")));
    sign_in(&owner).await;
    for other in [caller("a", "two"), caller("b", "one"), bench.cx().clone()] {
        assert_eq!(token(&other, wanted.clone()).await.unwrap(), None);
        let refused = token(&other, wanted.clone().refusal(Refusal::new(401u16))).await;
        assert!(refused.unwrap_err().is(NEEDS_LOGIN));
        assert!(!other.service::<McpAuth>().logout(account("/mcp")).await.unwrap());
    }
    assert_eq!(token(&owner, Wanted::new(account("/other"))).await.unwrap(), None);
    assert_eq!(token(&owner, wanted).await.unwrap().unwrap(), "access-1");
    let held = known(&owner).await.unwrap();
    assert_eq!(Vec::from_iter(held.iter().map(Secret::expose)), ["refresh-1", "access-1"]);
}

#[tokio::test]
async fn a_cancelled_call_does_not_lose_the_refresh_that_it_began() {
    let (bench, issuer) = start().await;
    sign_in(bench.cx()).await;
    let refusal = Refusal::new(401u16).token(Secret::from("access-1".to_owned()));
    let wanted = Wanted::new(account("/mcp")).refusal(refusal);
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let cancel = async {
        issuer.refresh_began.notified().await;
        canceller.cancel();
    };
    let (cancelled, ()) = tokio::join!(token(&cx, wanted.clone()), cancel);
    assert!(cancelled.unwrap_err().is(code::CANCELLED));

    issuer.refresh_may_end.notify_one();
    let others = (0..8).map(|_| token(bench.cx(), wanted.clone()));
    for given in futures::future::join_all(others).await {
        assert_eq!(given.unwrap().unwrap(), "access-2");
    }
    assert_eq!(issuer.issued.load(SeqCst), 2);
}
