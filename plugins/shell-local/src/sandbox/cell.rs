//! One running sandbox, and the commands that visit it.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use futures::channel::mpsc::UnboundedReceiver;
use harness_checkout::paths::Identity;
use harness_sdk::prelude::*;
use harness_seams::shell::Exit;
use parking_lot::Mutex;

use super::backend::{Backend, Loopback, Started};
use super::boundary::{Boundary, Terms};
use super::mounts::Mounts;
use super::network::Network;
use super::ruleset;
use super::warden::Warden;
use super::watch::{Finding, Watch};
use crate::Machine;
use crate::config::Variables;
use crate::keepers::Keepers;
use crate::launch::{Place, Question};
use crate::wire::Request;

/// They name sockets or temp folders of the host, which programs would fail on and not do without.
const OF_THE_HOST: &str = "SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS \
    DBUS_SYSTEM_BUS_ADDRESS XDG_RUNTIME_DIR DOCKER_HOST CONTAINER_HOST DISPLAY WAYLAND_DISPLAY \
    XAUTHORITY SWAYSOCK I3SOCK PULSE_SERVER TMUX TMUX_PANE STY ZELLIJ KITTY_LISTEN_ON NVIM \
    WEZTERM_UNIX_SOCKET VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE WSL_INTEROP NOTIFY_SOCKET TMP TEMP";

pub struct Cell {
    pub terms: Terms,
    boundary: Boundary,
    /// The folders that its roots were at its start.
    roots: Vec<Option<Identity>>,
    warden: Arc<Warden>,
    keepers: Arc<Keepers>,
    network: Option<Network>,
    variables: Vec<(OsString, OsString)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watch: Watch,
    mounts: Option<Mounts>,
    /// Commands that are running.
    visits: usize,
    /// Its processes may have run since the protected paths were last looked at.
    is_unsettled: bool,
}

impl Cell {
    pub fn start(machine: &Machine, backend: &Backend, terms: Terms) -> Result<Self> {
        let boundary = Boundary::new(&terms, &machine.environment, machine.config.caches);
        let roots = identities(&boundary);
        let Started { warden, mounts, temp, closed_ports } = backend.start(machine, &boundary)?;
        let warden = Arc::new(warden);
        let has_network = backend.loopback != Loopback::None;
        let network =
            has_network.then(|| Network::start(warden.clone(), closed_ports)).transpose()?;
        let mut state = State { mounts, ..State::default() };
        if backend.bubblewrap.is_none() {
            state.watch.is_porous = true;
            warn_of_closed_folders(&boundary, state.mounts.is_some());
        }
        let source = warden.clone();
        let keepers = Keepers::new(move || Ok((source.request(Request::Keeper)?.into(), None)));
        let variables = variables(temp, network.as_ref());
        Ok(Self {
            terms,
            boundary,
            roots,
            warden,
            keepers,
            network,
            variables,
            state: Mutex::new(state),
        })
    }

    /// Mounts and rules hold a folder, not its path, so one that was made again is beyond them.
    pub fn is_usable(&self) -> bool {
        self.warden.is_alive() && self.roots == identities(&self.boundary)
    }

    pub fn has_processes(&self) -> bool {
        self.keepers.has_processes()
    }

    /// Brings the protection up to date with what the user has changed, for a command.
    pub fn enter(self: Arc<Self>) -> Result<Visit> {
        let mut state = self.state.lock();
        self.look(&mut state);
        let State { watch, mounts, is_unsettled, .. } = &mut *state;
        if let Some(repository) = &watch.survey.unsearched {
            let cause =
                format!("`modules` has more than {} folders", harness_checkout::MOST_FOLDERS);
            return Err(Error::failed(cause)
                .at(repository.display())
                .remedy("remove the unused ones"));
        }
        if let Some(mounts) = mounts {
            let has_grown =
                mounts.update(&self.boundary, &watch.survey, |it| self.warden.restrict(it))?;
            // A process that was there first may hold a way round the new mounts.
            let may_leak = *is_unsettled && (watch.is_porous || has_grown);
            watch.is_porous = may_leak || !mounts.protects();
        }
        state.visits += 1;
        state.is_unsettled = true;
        drop(state);
        Ok(Visit(self))
    }

    fn look(&self, state: &mut State) {
        match state.is_unsettled {
            true => state.watch.inspect(&self.boundary),
            false => state.watch.accept(&self.boundary),
        }
    }

    /// Before a command that may change protected paths: what has changed so far is not its doing.
    pub fn settle(&self) {
        self.look(&mut self.state.lock());
    }

    /// After such a command.
    pub fn accept_changes(&self) {
        self.state.lock().watch.accept(&self.boundary);
    }

    pub fn open_port(&self, port: u16) -> Result<SocketAddr> {
        let network = self.network.as_ref();
        Ok(network.ok_or_else(|| Error::failed("this sandbox has no network"))?.open_port(port)?)
    }

    pub fn hang_up(&self) {
        self.keepers.hang_up();
        self.warden.hang_up();
    }

    /// Ends its processes, and sees what they did last.
    pub fn end(&self) {
        self.hang_up();
        self.warden.end();
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_unsettled) {
            state.watch.inspect(&self.boundary);
        }
        warn(state.watch.take_findings());
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.end();
    }
}

fn identities(boundary: &Boundary) -> Vec<Option<Identity>> {
    let identity = |root: &PathBuf| root.symlink_metadata().ok().map(|it| Identity::from(&it));
    boundary.roots.iter().map(identity).collect()
}

fn variables(temp: PathBuf, network: Option<&Network>) -> Vec<(OsString, OsString)> {
    let mut all = vec![("TMPDIR".into(), temp.into())];
    let proxy = network.map(|network| network.gateway.variables()).unwrap_or_default();
    all.extend(proxy.into_iter().map(|(name, value)| (name.into(), value.into())));
    if rustix::process::geteuid().is_root() {
        // As root, tar would fail for want of the right to give files away.
        all.push(("TAR_OPTIONS".into(), "--no-same-owner".into()));
    }
    all
}

fn warn_of_closed_folders(boundary: &Boundary, has_mounts: bool) {
    if let Some(path) =
        ruleset::closed(boundary, has_mounts).find(|path| boundary.may_replace(path))
    {
        tracing::warn!(
            "Landlock can hide {} only by closing the folders above it, so commands can't create or \
             remove files directly in those. Install bubblewrap, or move it out of the workspace.",
            path.display()
        );
    }
}

/// For when there is no result to put them in.
fn warn(findings: Vec<Finding>) {
    findings.iter().for_each(|finding| tracing::warn!("{}", finding.sentence));
}

/// A command's stay in a sandbox.
pub struct Visit(Arc<Cell>);

impl Place for Visit {
    fn keepers(&self) -> Arc<Keepers> {
        self.0.keepers.clone()
    }

    fn adjust(&self, variables: &mut Variables) {
        for name in OF_THE_HOST.split_whitespace() {
            variables.remove(OsStr::new(name));
        }
        variables.extend(self.0.variables.iter().cloned());
    }

    fn questions(&self) -> Option<UnboundedReceiver<Question>> {
        self.0.network.as_ref().map(Network::questions)
    }

    fn terminal(&self) -> Option<OwnedFd> {
        self.0.warden.request(Request::Terminal).ok()
    }

    fn conclude(&self, outcome: Result<Exit>) -> Result<Exit> {
        let Cell { boundary, network, keepers, state, .. } = &*self.0;
        let mut state = state.lock();
        let has_processes = keepers.has_processes();
        state.is_unsettled = has_processes || state.visits > 1 || outcome.is_err();
        state.watch.inspect(boundary);
        let findings = state.watch.take_findings();
        drop(state);
        let mut exit = match outcome {
            Ok(exit) => exit.confined(true),
            Err(error) => {
                warn(findings);
                return Err(error);
            }
        };
        if let Some(network) = network {
            exit.blocked = network.gateway.take_refusals();
            exit.listening = if has_processes { network.take_new_ports() } else { Vec::new() };
        }
        for Finding { path, sentence } in findings {
            exit.tampered.push(path.to_string_lossy().into());
            exit.blocked.push(sentence);
        }
        exit.tampered.dedup();
        Ok(exit)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.state.lock().visits -= 1;
    }
}
