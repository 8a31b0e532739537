//! What the environment says about proxies. reqwest reads it too, and does the routing.

use harness_seams::http::shown;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

/// Whether `NO_PROXY` holds `*`. reqwest takes that to cover names, but not addresses.
pub(crate) fn is_off() -> bool {
    let hosts = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy"));
    hosts.is_ok_and(|hosts| hosts.split(',').any(|host| host.trim() == "*"))
}

/// The proxy that a request for `url` goes through, as a message may show it.
pub(crate) fn used_for(url: &Url) -> Option<String> {
    let proxy = Matcher::from_system().intercept(&url.as_str().parse().ok()?)?;
    (!is_off()).then(|| shown(&proxy.uri().to_string()).trim_end_matches('/').to_owned())
}
