//! Keeps a URL that the user did not choose away from private addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use harness_address::{Allowed, Host, special_use};
use harness_sdk::prelude::*;
use harness_seams::http::{NETWORK, Untrusted};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

use crate::{Config, proxy};

/// Behind a proxy there may be no DNS at all, and every request would wait for it.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// A client for this one request, so that it shares no connection with any other. It looks
/// nothing up for `url`, and knows only the addresses that were judged here.
pub(crate) async fn client(
    builder: ClientBuilder,
    url: &Url,
    limits: &Untrusted,
    config: &Config,
) -> Result<Client> {
    let allowed = Allowed::parse(&limits.allow_private).map_err(Error::config)?;
    let (name, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
    let (Some(host), Some(port)) = (Host::parse(name), port) else {
        return Err(Error::new(code::INVALID, "the URL's host is not valid"));
    };
    let is_proxied = proxy::used_for(url).is_some();
    if is_proxied && host.is_local_name() && !host.is_loopback() && !allowed.lists(&host, port) {
        return Err(denied(format!("{host} is a name of the local network")));
    }
    let patience = if is_proxied { PROXIED_LOOKUP_TIMEOUT } else { config.connect_timeout() };
    let (admitted, refused): (Vec<_>, Vec<_>) = addresses(&host, patience)
        .await
        .into_iter()
        .partition(|ip| allowed.admits(&host, *ip, port));
    // A proxy picks the address itself, so there every one must pass.
    if let Some(kind) = refused.first().and_then(|ip| special_use(*ip))
        && (is_proxied || admitted.is_empty())
    {
        let verb = if matches!(host, Host::Ip(_)) { "is" } else { "leads to" };
        return Err(denied(format!("{host} {verb} {kind}")));
    }
    if admitted.is_empty() && !is_proxied {
        return Err(Error::new(NETWORK, "cannot connect to the server: its name was not found")
            .remedy("check the host's spelling, and your network")
            .retryable());
    }
    let pinned: Vec<_> = admitted.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
    let builder = builder.redirect(Policy::none()).resolve_to_addrs(name, &pinned);
    Ok(if is_proxied { builder } else { builder.no_proxy() }.build()?)
}

/// None, if the look-up fails.
async fn addresses(host: &Host, patience: Duration) -> Vec<IpAddr> {
    match host {
        Host::Ip(ip) => vec![*ip],
        _ if host.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Host::Name(name) => {
            let found = tokio::time::timeout(patience, tokio::net::lookup_host((&**name, 0))).await;
            found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
        }
    }
}

fn denied(cause: String) -> Error {
    Error::new(code::DENIED, cause).remedy("only the user can open it, with `allow_private`")
}
