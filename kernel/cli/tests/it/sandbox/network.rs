//! The session's loopback, and the gateway that is the only way beyond it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::mpsc;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::{ALLOW, Backend, DENY, OK, Site, assert_ok, bubblewrap_sites, call, sites};
use crate::pty::Terminal;
use crate::support::{assert_has, wait_until};

/// Fetches `/` from a port of 127.0.0.1, directly or through the proxy, with nothing but bash.
const GET: &str = r#"#!/bin/bash
[ "$2" = proxied ] && to=${http_proxy##*:} path=http://127.0.0.1:$1/ || to=$1 path=/
exec 3<>/dev/tcp/127.0.0.1/$to && printf 'GET %s HTTP/1.0\r\n\r\n' $path >&3 && tail -n 1 <&3
"#;

/// Serves files on the host's loopback for the rest of the test run, and returns the port.
pub fn serve(content: impl Fn(&str) -> Vec<u8> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let (body, kind) = (content(path), "Content-Type: text/html\r\nConnection: close");
            let head =
                format!("HTTP/1.1 200 OK\r\n{kind}\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    port
}

#[test]
fn the_host_is_reached_only_through_the_gateway_and_with_approval() {
    let port = serve(|_| b"from the host\n".into());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    for site in sites().map(Site::with_probe) {
        site.write("get", GET);
        site.refuses(ALLOW, &format!("bash get {port}\n./probe fast-open {port}"));
        site.bash(
            ALLOW,
            [&format!("echo x > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port())],
        );
        assert!(udp.recv(&mut [0; 8]).is_err());
        if site.backend == Backend::BareLandlock {
            site.refuses(ALLOW, "./probe untie");
        }

        let proxied = format!("bash get {port} proxied");
        let [refused] = site.bash(DENY, [&proxied]);
        assert_has(&refused, &[&format!("[Sandbox: A connection to 127.0.0.1:{port} was refused")]);
        assert_eq!(site.bash(ALLOW, [&proxied]), [format!("from the host\n{OK}")]);
    }
}

#[test]
fn a_new_host_asks_once_and_the_wait_is_not_the_commands_time() {
    let port = serve(|_| b"from the host\n".into());
    for site in sites().take(1) {
        site.write("get", GET);
        let fetch = format!("bash get {port} proxied");
        let slow =
            json!({"command": format!("{fetch} & sleep 3.1; : > late; wait"), "timeout_s": 3});
        let calls = [slow, call(&fetch)].map(|it| Reply::call("bash", it));
        let server = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
        let mut terminal = Terminal::start(site.launcher(site.harness(&server).arg("go")), |_| {});
        terminal.wait_for(&format!("127.0.0.1:{port}"));
        wait_until("the timeout would have passed", || site.path("late").exists());
        terminal.press("y\n");
        terminal.finish(0);
        assert_eq!(server.requests()[2].results(), [0; 2].map(|_| format!("from the host\n{OK}")));
    }
}

#[test]
fn a_server_is_reachable_from_the_next_command() {
    for site in sites().map(Site::with_probe) {
        site.write("get", GET);
        let commands =
            ["./probe serve > port", "bash get $(cat port)", "bash get $(cat port) proxied"];
        let [started, direct, proxied] = site.bash(DENY, commands);
        assert_eq!([direct, proxied], [0; 2].map(|_| format!("served\n{OK}")));
        let mention = format!("listening in the sandbox: port {}.", site.sh("cat port").trim());
        assert_eq!(started.contains(&mention), site.backend != Backend::BareLandlock, "{started}");
    }
}

#[test]
fn one_approval_opens_a_port_to_the_user() {
    for site in sites().filter(|site| site.backend != Backend::BareLandlock).map(Site::with_probe) {
        // Taken on the host, so that the sandbox's port must appear at another.
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = taken.local_addr().unwrap().port();
        let open = json!({"command": format!("./probe serve {port}"), "open_port": port});
        let ([refused], _) = site.converse(DENY, [open.clone()], |_| {});
        assert!(!refused.contains("can reach") && !refused.contains(OK), "{refused}");

        let (sender, fetched) = mpsc::channel();
        site.converse(ALLOW, [open], move |results| {
            let Some((_, rest)) = results.first().and_then(|it| it.split_once(" at ")) else {
                return;
            };
            let mut user = TcpStream::connect(rest.split_once(']').unwrap().0).unwrap();
            let mut page = String::new();
            user.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            user.read_to_string(&mut page).unwrap();
            sender.send(page).unwrap();
        });
        assert_has(&fetched.try_recv().unwrap(), &["served"]);
    }
}

#[test]
#[ignore = "needs bubblewrap and npm: run `cargo xtask test --real`"]
fn a_package_is_installed_from_a_registry_on_the_hosts_loopback() {
    let mut count = 0;
    for mut site in bubblewrap_sites() {
        site.sh(r#"mkdir ~/package; cd ~/package; echo 'console.log("installed")' > index.js
                   echo '{"name": "greeter", "version": "1.0.0"}' > package.json
                   cd; tar czf greeter.tgz package; echo {} > workspace/package.json"#);
        let archive = std::fs::read(site.root.join("greeter.tgz")).unwrap();
        let files = serve(move |_| archive.clone());
        let dist = json!({"tarball": format!("http://127.0.0.1:{files}/greeter.tgz")});
        let version = json!({"name": "greeter", "version": "1.0.0", "dist": dist});
        let index = json!({"name": "greeter", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
        let registry = serve(move |_| index.to_string().into());
        site.env.push(("npm_config_registry", format!("http://127.0.0.1:{registry}")));
        site.env.push(("npm_config_update_notifier", "false".into()));

        let install = call("npm install --no-audit greeter");
        let ([refused], _) = site.converse(DENY, [install.clone()], |_| {});
        assert_has(&refused, &[&format!("127.0.0.1:{registry} was refused")]);
        let (results, _) = site.converse(ALLOW, [install, call("node -r greeter -e ''")], |_| {});
        assert_ok(&results);
        assert_has(&results[1], &["installed"]);
        assert!(site.root.join(".npm/_cacache").is_dir());
        count += 1;
    }
    assert_eq!(count, super::users().len());
}
