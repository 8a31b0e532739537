//! The special-purpose ranges of IPv4 and IPv6.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const LOOPBACK: &str = "a loopback address";
const PRIVATE: &str = "a private address";
const LINK_LOCAL: &str = "a link-local address";
const MULTICAST: &str = "a multicast address";
const RESERVED: &str = "a reserved address";

const V4: [([u8; 4], u32, &str); 16] = [
    ([0, 0, 0, 0], 8, RESERVED), // "this network"; 0.0.0.0 reaches loopback
    ([10, 0, 0, 0], 8, PRIVATE),
    ([100, 64, 0, 0], 10, PRIVATE), // carrier-grade NAT, and many VPNs
    ([127, 0, 0, 0], 8, LOOPBACK),
    ([168, 63, 129, 16], 32, PRIVATE), // Azure's host agent, which only looks public
    ([169, 254, 0, 0], 16, LINK_LOCAL),
    ([172, 16, 0, 0], 12, PRIVATE),
    ([192, 0, 0, 0], 24, RESERVED),   // protocol assignments
    ([192, 0, 2, 0], 24, RESERVED),   // documentation
    ([192, 88, 99, 0], 24, RESERVED), // 6to4 relays
    ([192, 168, 0, 0], 16, PRIVATE),
    ([198, 18, 0, 0], 15, RESERVED),   // benchmarking
    ([198, 51, 100, 0], 24, RESERVED), // documentation
    ([203, 0, 113, 0], 24, RESERVED),  // documentation
    ([224, 0, 0, 0], 4, MULTICAST),
    ([240, 0, 0, 0], 4, RESERVED), // with broadcast
];

/// By their first 32 bits. Whatever else is outside 2000::/3 is reserved too.
const V6: [(u32, u32, &str); 7] = [
    (0x2001_0000, 23, RESERVED), // protocol assignments: Teredo, benchmarking, ORCHID
    (0x2001_0db8, 32, RESERVED), // documentation
    (0x3fff_0000, 20, RESERVED), // documentation
    (0xfc00_0000, 7, PRIVATE),
    (0xfe80_0000, 10, LINK_LOCAL),
    (0xfec0_0000, 10, PRIVATE), // site-local
    (0xff00_0000, 8, MULTICAST),
];

/// Whether `ip` is an ordinary address of the internet.
pub fn is_public(ip: IpAddr) -> bool {
    special_use(ip).is_none()
}

/// What `ip` is, such as "a loopback address", unless it is public. An IPv6 address that stands
/// for an IPv4 one (mapped, NAT64, 6to4) is judged as that.
pub fn special_use(ip: IpAddr) -> Option<&'static str> {
    let within = |bits: u32, start: u32, length: u32| (bits ^ start) >> (32 - length) == 0;
    match ip {
        IpAddr::V4(ip) => V4
            .iter()
            .find(|(start, length, _)| within(ip.to_bits(), u32::from_be_bytes(*start), *length))
            .map(|range| range.2),
        IpAddr::V6(ip) if ip.is_loopback() => Some(LOOPBACK),
        IpAddr::V6(ip) => {
            if let Some(inner) = embedded(ip) {
                return special_use(inner.into());
            }
            let top = (ip.to_bits() >> 96) as u32;
            let listed = V6.iter().find(|(start, length, _)| within(top, *start, *length));
            listed.map(|range| range.2).or((!within(top, 0x2000_0000, 3)).then_some(RESERVED))
        }
    }
}

fn embedded(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    match ip.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}
