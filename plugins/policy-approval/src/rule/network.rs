//! The patterns of `network(…)` and `web_fetch(…)`.

use harness_address::Host;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::Fault;
use super::wild::Wild;

/// Where a claim leads.
pub struct Address {
    host: Host,
    port: u16,
    url: Option<Url>,
}

impl Address {
    pub fn of_url(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let (host, port) = (Host::parse(url.host_str()?)?, url.port_or_known_default()?);
        Some(Self { host, port, url: Some(url) })
    }

    pub fn of_host(text: &str) -> Option<Self> {
        let (host, port) = Host::with_port(text)?;
        Some(Self { host, port: port?, url: None })
    }

    /// The narrowest `network(…)` rule for it.
    pub fn rule(&self) -> String {
        match self.is_web() {
            true => format!("network({})", self.host),
            false => format!("network({}:{})", self.host, self.port),
        }
    }

    fn is_web(&self) -> bool {
        matches!(self.port, 80 | 443)
    }
}

enum Hosts {
    Any,
    One(Host),
    /// The end of their names, with its dot.
    Below(String),
}

#[derive(PartialEq)]
enum Ports {
    Unstated,
    Any,
    One(u16),
}

pub struct AddressPattern {
    hosts: Hosts,
    ports: Ports,
    /// The scheme, and the path with the query.
    page: Option<(String, Wild)>,
}

impl AddressPattern {
    pub fn host(pattern: &str) -> Result<Self, Fault> {
        let fault = || {
            let remedy =
                "write `example.com`, `*.example.com`, `127.0.0.1:4873` or `example.com:*`";
            (format!("has `{pattern}` where a host belongs"), remedy)
        };
        let (rest, any_port) = pattern.strip_suffix(":*").map_or((pattern, false), |it| (it, true));
        let (rest, below) = rest.strip_prefix("*.").map_or((rest, false), |it| (it, true));
        let is_any = rest == "*" || rest.starts_with("*:");
        let named = if is_any { rest.replacen('*', "any", 1) } else { rest.into() };
        let (host, port) = Host::with_port(&named).ok_or_else(fault)?;
        let hosts = match host {
            _ if is_any && !below => Hosts::Any,
            Host::Name(name) if below && !is_any => Hosts::Below(format!(".{name}")),
            host if !below => Hosts::One(host),
            _ => return Err(fault()),
        };
        let ports = port.map_or(if any_port { Ports::Any } else { Ports::Unstated }, Ports::One);
        Ok(Self { hosts, ports, page: None })
    }

    pub fn url(pattern: &str) -> Result<Self, Fault> {
        if pattern == "*" {
            return Self::host("*:*");
        }
        let fault = || {
            (
                "has no http or https URL".into(),
                "write `web_fetch(https://docs.rs/*)` or `network(docs.rs)`",
            )
        };
        let (scheme, rest) = pattern.split_once("://").ok_or_else(fault)?;
        let scheme = Some(scheme.to_lowercase())
            .filter(|it| it == "http" || it == "https")
            .ok_or_else(fault)?;
        let (host, path) = rest.find('/').map_or((rest, "/*"), |at| rest.split_at(at));
        let normal = Url::parse(&format!("http://host{path}")).map_err(|_| fault())?;
        Ok(Self { page: Some((scheme, Wild::parse(&page(&normal)))), ..Self::host(host)? })
    }

    /// With no port stated it allows only the web's, so `localhost` opens no database.
    pub fn allows(&self, address: &Address) -> bool {
        let is_port = match self.ports {
            Ports::Unstated => address.is_web(),
            Ports::Any => true,
            Ports::One(port) => port == address.port,
        };
        let is_page = self.page.as_ref().is_none_or(|(scheme, pattern)| {
            address.url.as_ref().is_some_and(|url| {
                let page = page(url);
                let climbs = page
                    .split('?')
                    .take(1)
                    .flat_map(|path| path.split(['/', '\\', ';']))
                    .any(|it| it == "..");
                url.scheme() == scheme && pattern.matches(&page) && !climbs
            })
        });
        self.has_host(address) && is_port && is_page
    }

    /// With no port stated it forbids them all. The scheme, case and query make no difference.
    pub fn forbids(&self, address: &Address) -> bool {
        let is_page = self.page.as_ref().is_none_or(|(_, pattern)| {
            address.url.as_ref().is_some_and(|url| {
                let page = page(url);
                let parts = page.split(['?', '#']).take(1).flat_map(|path| path.split('/'));
                let path: String =
                    parts.filter(|it| !it.is_empty()).flat_map(|it| ["/", it]).collect();
                [format!("{path}/"), path.to_lowercase(), path, page]
                    .iter()
                    .any(|it| pattern.matches(it))
            })
        });
        let is_other_port = matches!(self.ports, Ports::One(port) if port != address.port);
        self.has_host(address) && !is_other_port && is_page
    }

    fn has_host(&self, address: &Address) -> bool {
        match (&self.hosts, &address.host) {
            (Hosts::Any, _) => true,
            (Hosts::One(ours), host) => ours == host,
            (Hosts::Below(end), Host::Name(name)) => name.ends_with(end),
            (Hosts::Below(_), Host::Ip(_)) => false,
        }
    }
}

fn page(url: &Url) -> String {
    percent_decode_str(&url[Position::BeforePath..Position::AfterQuery]).decode_utf8_lossy().into()
}
