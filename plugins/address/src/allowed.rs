//! The private places that a user has opened.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::{Host, is_public, special_use};

/// What may be reached: every public address, and the entries of an `allow_private` list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowed {
    hosts: Vec<(Host, Option<u16>)>,
    networks: Vec<IpNet>,
}

impl Allowed {
    /// Reads names, addresses and networks; a name or address may have a port. The error is a
    /// sentence about the first entry that is none of those.
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<Self, String> {
        let mut allowed = Self::default();
        for entry in entries.iter().map(AsRef::as_ref) {
            if let Ok(network) = entry.parse() {
                allowed.networks.push(network);
            } else if let Some(host) = Host::with_port(entry) {
                allowed.hosts.push(host);
            } else {
                return Err(format!("{entry:?} is not a host name, an address or a network"));
            }
        }
        Ok(allowed)
    }

    /// Whether an entry names this very host. Such a name may lead to any address.
    pub fn lists(&self, host: &Host, port: u16) -> bool {
        self.hosts.iter().any(|(each, only)| each == host && only.is_none_or(|only| only == port))
    }

    /// Whether a request for `host` may connect to `ip`.
    pub fn admits(&self, host: &Host, ip: IpAddr, port: u16) -> bool {
        let ip = ip.to_canonical();
        is_public(ip)
            || self.lists(host, port)
            || self.lists(&ip.into(), port)
            || self.networks.iter().any(|network| network.contains(&ip))
    }

    /// What `host` is, such as "a loopback address", if it is refused without any look-up.
    pub fn refuses(&self, host: &Host, port: u16) -> Option<&'static str> {
        let candidates: &[IpAddr] = match host {
            Host::Ip(ip) => &[*ip],
            _ if host.is_loopback() => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Host::Name(_) => return None,
        };
        let is_admitted = candidates.iter().any(|ip| self.admits(host, *ip, port));
        special_use(candidates[0]).filter(|_| !is_admitted)
    }
}
