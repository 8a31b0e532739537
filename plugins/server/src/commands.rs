//! What the launcher runs: the server itself, and the `keys` subcommands.

use std::net::SocketAddr;

use harness_sdk::command::{
    Command, CommandEntry, Commands, Invocation, MAIN, columns, print, remark,
};
use harness_sdk::prelude::*;
use harness_seams::llm::Llm;
use harness_seams::scope::Workspace;
use harness_seams::turns::{ATTENDED, Turns};

use crate::keys::{Key, Rights};
use crate::tenant::Settings;
use crate::{Server, listen, router};

pub fn add(cx: &Context, server: &Arc<Server>) -> Result<()> {
    let (own, same) = (server.clone(), server.clone());
    let wind_down = cx.handler(move |_, ()| {
        remark("stopping once the running turns have ended; signal again to cancel them");
        same.is_draining.send_replace(true);
        std::future::ready(Ok(()))
    });
    let run = cx.handler(move |cx, invocation| serve(cx, own.clone(), invocation));
    cx.contribute::<Commands>(&CommandEntry::new(MAIN, run).wind_down(wind_down))?;
    Command::new("keys create", create).add(cx, server)?;
    Command::new("keys list", list).add(cx, server)?;
    Command::new("keys revoke", revoke).add(cx, server)
}

async fn serve(cx: Context, server: Arc<Server>, _: Invocation) -> Result<u8> {
    let mut boundary = cx.service::<Workspace>().scope(()).await?;
    if !std::mem::take(&mut boundary.identity).is_empty() {
        return Err(Error::config("the server takes its tenant and user from each request")
            .remedy("leave out `--tenant` and `--user`"));
    }
    server.boundary.get_or_init(|| boundary.label(ATTENDED, "true"));
    let (router, listener) =
        (router::new(&server).await?, listen::bind(&server.config.listen).await?);
    if let Err(error) = cx.service::<Llm>().route(()).await {
        tracing::warn!("no turn can run: {error}");
    }
    warn_of_unknown_names(&server).await;
    server.within(Scope::default())?.service::<Turns>().recover(()).await?;
    announce(&server, listener.local_addr()?).await?;
    let served = cx.unless_cancelled(listen::serve(&server, listener, router)).await;
    if served.is_err() {
        server.turns.cancel_those_here().await;
        server.turns.until_none_is_here().await;
    }
    served.map(|()| 0)
}

/// What they name may be imported later, so the server starts all the same.
async fn warn_of_unknown_names(server: &Server) {
    let tenants = server.config.tenants.iter().map(|(name, it)| (name.as_str(), it));
    for (tenant, configured) in tenants.chain([("", &server.config.defaults)]) {
        let key = if tenant.is_empty() { "defaults".into() } else { format!("tenants.{tenant}") };
        let settings = Settings::from(configured.clone());
        if let Err(error) = settings.check_apis(server).await {
            tracing::warn!("{}", error.context(format!("no turn can run under `{key}`")));
        }
        if let Err(error) = settings.check_tools(server, tenant).await {
            tracing::warn!("{}", error.context(format!("under `{key}`")));
        }
    }
}

async fn announce(server: &Server, address: SocketAddr) -> Result<()> {
    let mut text = String::new();
    if server.config.api_key.is_none()
        && !Key::all(server).await?.iter().any(|key| key.rights.admin)
    {
        let rights = Rights { name: "first start".into(), admin: true, ..Rights::default() };
        let (_, secret) = Key::create(server, rights).await?;
        let host = if address.ip().is_unspecified() {
            format!("localhost:{}", address.port())
        } else {
            address.to_string()
        };
        text += &format!(
            "admin key, shown only now: {0}\nconsole: http://{host}/#key={0}\n",
            secret.expose()
        );
    }
    if !address.ip().is_loopback() {
        remark(
            "The server speaks plain HTTP. Put a proxy with TLS before it, since keys and tokens pass through.",
        );
    }
    print(&format!("listening on http://{address}\n{text}"))
}

async fn create(_: Context, server: Arc<Server>, invocation: Invocation) -> Result<u8> {
    let [tenant_id, user_id] =
        ["pin-tenant", "pin-user"].map(|flag| invocation.value(flag, "an id"));
    // Otherwise `--tenant` would make a key that is not pinned, with no warning.
    if !server.cx.service::<Workspace>().scope(()).await?.identity.is_empty() {
        return Err(Error::config("`--tenant` and `--user` don't pin a key")
            .remedy("use `--pin-tenant` and `--pin-user`"));
    }
    let rights = Rights {
        name: invocation.arguments.join(" "),
        admin: invocation.has("admin"),
        tenant_id: tenant_id?,
        user_id: user_id?,
    };
    let (key, secret) = Key::create(&server, rights).await.map_err(as_usage)?;
    remark(&format!("made the key {}; it is shown only now", key.id));
    print(&format!("{}\n", secret.expose())).map(|()| 0)
}

async fn list(_: Context, server: Arc<Server>, invocation: Invocation) -> Result<u8> {
    let keys = Key::all(&server).await?;
    let rows = keys.iter().cloned().map(|Key { id, created, rights, .. }| {
        let Rights { name, admin, tenant_id, user_id } = rights;
        let kind = if admin {
            "admin"
        } else if user_id.is_some() {
            "user"
        } else {
            "service"
        };
        [id, created, kind.into(), tenant_id.unwrap_or_default(), user_id.unwrap_or_default(), name]
    });
    let heading = ["ID", "CREATED", "KIND", "TENANT", "USER", "NAME"].map(String::from);
    invocation.show(&keys, &columns(&Vec::from_iter([heading].into_iter().chain(rows))))
}

async fn revoke(_: Context, server: Arc<Server>, invocation: Invocation) -> Result<u8> {
    let [id] = invocation.arguments.as_slice() else {
        return Err(
            Error::config("this command takes one key's id").remedy("`keys list` shows the ids")
        );
    };
    Key::revoke(&server, id).await.map_err(as_usage)?;
    print(&format!("revoked {id}\n")).map(|()| 0)
}

fn as_usage(error: Error) -> Error {
    error.usage_if(&[code::INVALID, code::NOT_FOUND])
}
