//! A sandbox's gateway, whose questions go to the command that is running.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::mpsc;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use harness_gateway::{Family, Gateway, Outside};
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use parking_lot::Mutex;

use super::warden::Warden;
use crate::launch::Question;
use crate::wire::Request;

/// The state of a socket in the kernel's table.
const LISTENING: &str = "0A";

type Askers = Mutex<Vec<UnboundedSender<Question>>>;

pub struct Network {
    pub gateway: Gateway,
    askers: Arc<Askers>,
    /// The ports that have been told of or opened. A shared loopback needs neither.
    known_ports: Option<Mutex<BTreeSet<u16>>>,
    warden: Arc<Warden>,
}

impl Network {
    /// There are `closed_ports` only if the loopback is the host's.
    pub fn start(warden: Arc<Warden>, closed_ports: BTreeSet<u16>) -> io::Result<Self> {
        let (askers, shares_loopback) = (Arc::<Askers>::default(), !closed_ports.is_empty());
        let (inside, current) = (Arc::downgrade(&warden), askers.clone());
        let socket = move |family| {
            let request = if family == Family::V4 { Request::Socket4 } else { Request::Socket6 };
            inside.upgrade().ok_or(io::ErrorKind::NotConnected)?.request(request)
        };
        let decide = move |host: &str, port| {
            // A command could connect there without the gateway.
            let is_open = shares_loopback && host == "127.0.0.1" && !closed_ports.contains(&port);
            if is_open { Ok(()) } else { ask(&current, Claim::host(host, port)) }
        };
        let gateway =
            Gateway::start_with(socket, decide, Outside { shares_loopback, ..Outside::default() })?;
        let known_ports = (!shares_loopback).then(Mutex::default);
        Ok(Self { gateway, askers, known_ports, warden })
    }

    /// The newest command that still holds one of these is the one to ask.
    pub fn questions(&self) -> UnboundedReceiver<Question> {
        let (sender, receiver) = unbounded();
        let mut askers = self.askers.lock();
        askers.retain(|asker| !asker.is_closed());
        askers.push(sender);
        receiver
    }

    /// The ports that have begun to listen since the last call.
    pub fn take_new_ports(&self) -> Vec<u16> {
        let Some(known) = &self.known_ports else { return Vec::new() };
        let tables = [Request::Table4, Request::Table6].map(|table| self.warden.request(table));
        let tables = tables.into_iter().flatten().map(File::from);
        let ports = tables.flat_map(|table| listening(table).unwrap_or_default());
        let mut known = known.lock();
        ports.filter(|port| *port != self.gateway.address().port() && known.insert(*port)).collect()
    }

    pub fn open_port(&self, port: u16) -> io::Result<SocketAddr> {
        let address = self.gateway.open_port(port)?;
        if let Some(known) = &self.known_ports {
            known.lock().insert(port);
        }
        Ok(address)
    }
}

fn ask(askers: &Askers, claim: Claim) -> Result<(), String> {
    let (answer, answered) = mpsc::channel();
    let asker = askers.lock().iter().rfind(|asker| !asker.is_closed()).cloned();
    let asker =
        asker.ok_or("it came from the background while no command ran, so nobody was asked")?;
    let _ = asker.unbounded_send(Question { claim, answer });
    drop(asker);
    answered.recv().unwrap_or_else(|_| Err("the command ended before there was an answer".into()))
}

/// The ports that listen outside any sandbox.
pub fn host_ports() -> io::Result<Vec<u16>> {
    let mut ports = listening(File::open("/proc/net/tcp")?)?;
    // There is no such table if IPv6 is off.
    ports.extend(File::open("/proc/net/tcp6").ok().map(listening).transpose()?.unwrap_or_default());
    Ok(ports)
}

fn listening(mut table: File) -> io::Result<Vec<u16>> {
    let mut text = String::new();
    table.read_to_string(&mut text)?;
    let port = |line: &str| {
        let mut fields = line.split_whitespace();
        let (local, state) = (fields.nth(1)?, fields.nth(1)?);
        u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
    };
    Ok(text.lines().filter_map(port).collect())
}
