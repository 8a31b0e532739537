//! A real OpenSSH server on loopback, with keys of its own. Nothing of the user's `~/.ssh` is used.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const SSHD: &str = "/usr/sbin/sshd";

pub struct Sshd {
    pub port: u16,
    process: Child,
    keys: TempDir,
}

impl Sshd {
    /// Whoever logs in has this `home`.
    pub fn start(home: &Path) -> Self {
        assert!(Path::new(SSHD).exists(), "install openssh-server and openssh-client");
        // Run as root, it insists on this folder, which a service manager would have made.
        let _ = fs::create_dir("/run/sshd");
        let keys = TempDir::new().unwrap();
        let file = |name: &str| keys.path().join(name).display().to_string();
        for name in ["host", "user", "stranger"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", &file(name)]);
            assert!(keygen.status().unwrap().success());
        }
        let host = fs::read_to_string(file("host.pub")).unwrap();
        fs::write(file("known"), format!("* {host}")).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {}\nAuthorizedKeysFile {}\nPidFile none\n\
             StrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n\
             SetEnv \"HOME={}\" \"PATH={}\"\n",
            file("host"),
            file("user.pub"),
            home.display().to_string().replace('"', "\\\""),
            std::env::var("PATH").unwrap(),
        );
        fs::write(file("config"), config).unwrap();
        let mut sshd = Command::new(SSHD);
        sshd.args(["-D", "-e", "-f", &file("config")]).stdin(Stdio::null()).stderr(Stdio::piped());
        let mut process = sshd.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let is_up =
            log.by_ref().inspect(|line| println!("{line}")).any(|it| it.contains("listening"));
        assert!(is_up, "sshd did not start");
        std::thread::spawn(move || log.count());
        Self { port, process, keys }
    }

    /// The prefix that logs in through this port, with the key `user` or `stranger`.
    pub fn prefix(&self, port: u16, key: &str) -> Vec<String> {
        let keys = self.keys.path().display();
        let words = format!(
            "ssh -F none -i {keys}/{key} -o IdentitiesOnly=yes -o IdentityAgent=none \
             -o UserKnownHostsFile={keys}/known -o UpdateHostKeys=no -p {port} 127.0.0.1"
        );
        words.split(' ').map(Into::into).collect()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
