//! Addresses are only judged here. Nothing is looked up or connected to.

use harness_address::{Allowed, Host, is_public};

fn host(text: &str) -> Host {
    Host::parse(text).expect(text)
}

#[test]
fn special_ranges_are_not_public() {
    let special = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255
        127.0.0.1 127.255.255.255 168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0
        172.31.255.255 192.0.0.0 192.0.0.255 192.0.2.1 192.88.99.1 192.168.0.0 192.168.255.255
        198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0 239.255.255.255 240.0.0.0
        255.255.255.255 :: ::1 ::10.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:10.0.0.1
        ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b::127.0.0.1 64:ff9b:1::8.8.8.8 100::1 1fff::1
        2001::1 2001:2::1 2001:1ff::1 2001:db8::1 2002:7f00:1:: 2002:c0a8:101::1 3fff::1
        3fff:fff::1 4000::1 5f00::1 fc00::1 fdff::1 fe80::1 febf::1 fec0::1 ff02::1";
    for ip in special.split_whitespace() {
        assert!(!is_public(ip.parse().expect(ip)), "{ip}");
    }
}

#[test]
fn their_neighbours_are_public() {
    let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
        128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.3.0
        192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 ::ffff:8.8.8.8
        64:ff9b::8.8.8.8 2002:808:808::1 2001:200::1 2001:db9::1 2606:4700::1 3fff:1000::1";
    for ip in public.split_whitespace() {
        assert!(is_public(ip.parse().expect(ip)), "{ip}");
    }
}

#[test]
fn a_host_has_one_spelling() {
    let loopback = "127.1 2130706433 0x7f.1 0x7F000001 0177.0.0.1 127.0.0.1. %31%32%37.0.0.1
        １２７。０。０。１ [::ffff:7f00:1] ::ffff:127.0.0.1";
    for text in loopback.split_whitespace() {
        assert_eq!(host(text).to_string(), "127.0.0.1", "{text}");
    }
    assert_eq!(host("Docs.Example.").to_string(), "docs.example");
    assert_eq!(host("bücher.example").to_string(), "xn--bcher-kva.example");
    assert_eq!(host("0:0::1").to_string(), "[::1]");
    let long = "a.".repeat(200);
    for text in ["", ".", "a..b", "a b", "a\nb", "*.a", "a/b", "a@b", "1.2.3.4.5", "127.1..", &long]
    {
        assert_eq!(Host::parse(text), None, "{text}");
    }
}

#[test]
fn local_names_are_known() {
    for text in ["localhost", "LOCALHOST.", "app.localhost", "127.9.9.9", "0", "[::]"] {
        assert!(host(text).is_loopback(), "{text}");
    }
    assert!(!host("localhost.example").is_loopback());
    assert!(host("nas").is_local_name() && host("db.internal").is_local_name());
    assert!(!host("internal.example").is_local_name());
}

#[test]
fn entries_open_only_what_they_name() {
    let entries = ["Wiki.corp", "ci.corp:8080", "10.1.0.0/16", "127.0.0.1:3000", "[fd00::1]:80"];
    let allowed = Allowed::parse(&entries).unwrap();
    for (name, ip, port, expected) in [
        ("wiki.corp", "192.168.0.1", 443, true),
        ("a.wiki.corp", "192.168.0.1", 443, false),
        ("ci.corp", "192.168.0.1", 8080, true),
        ("ci.corp", "192.168.0.1", 8081, false),
        ("any.example", "10.1.2.3", 1, true),
        ("any.example", "::ffff:10.1.2.3", 1, true),
        ("any.example", "10.2.0.0", 1, false),
        ("any.example", "127.0.0.1", 3000, true),
        ("any.example", "127.0.0.2", 3000, false),
        ("any.example", "fd00::1", 80, true),
        ("any.example", "fd00::1", 81, false),
        ("any.example", "8.8.8.8", 22, true),
    ] {
        let admitted = allowed.admits(&host(name), ip.parse().unwrap(), port);
        assert_eq!(admitted, expected, "{name} at {ip}, port {port}");
    }
    assert_eq!(allowed.refuses(&host("localhost"), 3000), None);
    assert_eq!(allowed.refuses(&host("localhost"), 3001), Some("a loopback address"));
    assert_eq!(allowed.refuses(&host("fe80::1"), 80), Some("a link-local address"));
    assert_eq!(allowed.refuses(&host("any.example"), 80), None);
}

#[test]
fn a_bad_entry_is_named() {
    for entry in ["", "*", "http://wiki", "10.0.0.0/33", "wiki:", "wiki:+1", "wiki:70000"] {
        let error = Allowed::parse(&["fine", entry]).unwrap_err();
        assert!(error.starts_with(&format!("{entry:?} is not")), "{error}");
    }
}
