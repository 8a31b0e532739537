//! How programs are told of a proxy.

use std::net::SocketAddr;

/// The usual names, and those that beat a proxy in a package manager's own config file.
const PROXY: [&str; 12] = [
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
];
/// Emptied, since a host that went round the proxy could not be reached at all.
const NO_PROXY: [&str; 3] = ["NO_PROXY", "no_proxy", "npm_config_noproxy"];
const JAVA: &str = "JAVA_TOOL_OPTIONS";

pub(crate) fn pointing_at(address: SocketAddr) -> Vec<(String, String)> {
    let (host, port) = (address.ip(), address.port());
    let java = format!(
        "{} -Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} \
         -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts= \
         -Daether.connector.http.useSystemProperties=true",
        std::env::var(JAVA).unwrap_or_default()
    );
    let others = [(JAVA, java.trim_start().into()), ("NODE_USE_ENV_PROXY", "1".into())];
    (PROXY.map(|name| (name, format!("http://{address}"))).into_iter())
        .chain(NO_PROXY.map(|name| (name, String::new())))
        .chain(others)
        .map(|(name, value)| (name.into(), value))
        .collect()
}
