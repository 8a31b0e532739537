//! A host in one spelling, so that what is judged is what is reached.

use std::fmt;
use std::net::IpAddr;

const MAX_NAME_BYTES: usize = 253;
/// Endings that the internet's DNS does not serve.
const LOCAL_ENDINGS: [&str; 9] = [
    ".localhost",
    ".localdomain",
    ".local",
    ".internal",
    ".intranet",
    ".home.arpa",
    ".home",
    ".corp",
    ".lan",
];

/// A name or an address. It is displayed as in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// Lower-case ASCII, with no final dot.
    Name(String),
    /// Never an IPv4 address mapped into IPv6.
    Ip(IpAddr),
}

impl Host {
    /// Reads a host as a browser would, so `0x7f.1` and `2130706433` are addresses. The brackets
    /// of an IPv6 address are optional.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Some(ip.into());
        }
        if text.len() > 4 * MAX_NAME_BYTES {
            return None;
        }
        let name = match url::Host::parse(text).ok()? {
            url::Host::Ipv4(ip) => return Some(IpAddr::from(ip).into()),
            url::Host::Ipv6(ip) => return Some(IpAddr::from(ip).into()),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_plain);
        (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label))
            .then(|| Self::Name(name.into()))
    }

    /// Reads `host` or `host:port`.
    pub fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                let digits = port.bytes().all(|byte| byte.is_ascii_digit());
                Some((Self::parse(host)?, Some(port.parse().ok().filter(|_| digits)?)))
            }
            _ => Some((Self::parse(text)?, None)),
        }
    }

    /// Whether it means the machine that uses it, whatever DNS says.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Ip(ip) => ip.is_loopback() || ip.is_unspecified(),
        }
    }

    /// Whether it is a name that only a local network can serve: `nas`, `db.internal`.
    pub fn is_local_name(&self) -> bool {
        let Self::Name(name) = self else { return false };
        !name.contains('.') || LOCAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
    }
}

impl From<IpAddr> for Host {
    fn from(ip: IpAddr) -> Self {
        Self::Ip(ip.to_canonical())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Ip(IpAddr::V4(ip)) => write!(out, "{ip}"),
            Self::Ip(IpAddr::V6(ip)) => write!(out, "[{ip}]"),
        }
    }
}
