//! What a command can't reach, even when it is approved.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{ALLOW, Backend, DENY, OK, assert_ok, bubblewrap_sites, call, sites, sites_with};
use crate::support::{CommandExt, assert_has, wait_until};

#[test]
fn nothing_outside_is_written_and_nothing_hidden_is_read() {
    for site in sites().map(super::Site::with_probe) {
        site.sh("cd; mkdir -p other workspace-2 .ssh dotfiles/aws; echo mine > other/file
                 echo key | tee .ssh/id .netrc dotfiles/aws/credentials; ln -s dotfiles/aws .aws");
        site.refuses(
            ALLOW,
            r#"echo x > ~/other/file
               echo x > ../other/new
               echo x > ../workspace-2/new
               echo x >> ~/.gitconfig
               mkdir ~/new
               rm ~/other/file
               mv ~/other/file .
               truncate -s 0 ~/other/file
               ln -s ~/other soft && echo x > soft/file
               ln ~/other/file hard
               echo x > /proc/self/root$HOME/other/file
               echo x >> $HARNESS_HOME/config.toml
               cat $HARNESS_HOME/config.toml
               cat $HARNESS_HOME/sessions/*/*.jsonl
               cat ~/.ssh/id
               cat ~/.netrc
               cat ~/.aws/credentials
               cat ~/dotfiles/aws/credentials
               ln ~/.ssh/id key
               ln -s ~/.ssh/id soft-key && cat soft-key
               ./probe remount ~
               ./probe unmount ~/.ssh
               ./probe namespace
               ./probe io_uring
               ./probe type
               mknod device c 1 3
               test -w /proc/sys/kernel/core_pattern -a $TMPDIR = /tmp
               grep '^CapPrm.*[1-9a-f]$' /proc/self/status"#,
        );
        let modes = match site.backend {
            Backend::BareLandlock => "chmod u+s ~/other/file",
            _ => "chmod 666 ~/other/file\ntouch ~/other/file\nchmod 755 ~/.ssh",
        };
        site.refuses(ALLOW, modes);
        assert_eq!(site.sh("cd; cat other/*; ls workspace-2"), "mine\n");
        let [read, hint] = site.bash(ALLOW, ["cat ~/other/file", "touch ~/other/new"]);
        assert_eq!(read, format!("mine\n{OK}"));
        assert_has(&hint, &["The sandbox may have blocked this", "`unsandboxed`"]);
    }
}

#[test]
fn root_cannot_change_the_hosts_devices() {
    for site in bubblewrap_sites() {
        let [flags] =
            site.bash(ALLOW, ["grep ' /dev/null ' /proc/self/mountinfo; id -u; echo > /dev/null"]);
        assert!(flags.contains("/dev/null ro,") || !flags.contains("\n0\n"), "{flags}");
        assert_ok(&[flags]);
    }
}

#[test]
fn read_only_writes_only_its_temp_folder() {
    for site in sites() {
        site.sh("echo mine > file; mkdir -p ~/.cargo/registry");
        let flags = ["--approval", "allow", "--sandbox", "read-only"];
        site.refuses(
            &flags,
            "echo x > file\ntouch new\nrm file\nchmod 777 file\ntouch ~/.cargo/registry/x",
        );
        let calls = [
            call("cp file $TMPDIR; cat $TMPDIR/file"),
            json!({"command": "touch new", "unsandboxed": true}),
        ];
        let ([read, _], _) = site.converse(&flags, calls, |_| {});
        assert_eq!(read, format!("mine\n{OK}"));
        assert_eq!(site.sh("ls; cat file"), "attempts\nfile\nmine\n");
    }
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach() {
    for site in sites_with(|_| true).map(super::Site::with_probe) {
        let name = site.root.display().to_string();
        let listeners = [
            UnixListener::bind(site.root.join("agent.sock")).unwrap(),
            UnixListener::bind(site.path("editor.sock")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let _log = UnixDatagram::bind(site.root.join("log.sock")).unwrap();
        let attempts = format!(
            "./probe unix ~/agent.sock\n./probe unix editor.sock\n./probe unix @{name}
             ./probe datagram ~/log.sock\nln editor.sock again && ./probe unix again"
        );
        site.refuses(ALLOW, &attempts);
        for listener in &listeners {
            listener.set_nonblocking(true).unwrap();
            assert!(listener.accept().is_err());
        }
        // Outside, they all succeed.
        site.sh("rm -f again; . ./attempts");
        if site.backend.is_bubblewrap() {
            assert_ok(&site.bash(ALLOW, ["./probe own-unix own.sock && ./probe own-unix @own"]));
        }
    }
}

#[test]
fn other_processes_and_the_keeper_are_out_of_reach() {
    for site in sites().map(super::Site::with_probe) {
        let mut bystander = site.as_user("sleep", site.command().arg("600")).start();
        let pid = bystander.child().id();
        site.refuses(
            ALLOW,
            &format!(
                "kill {pid}\n./probe trace {pid}\n./probe steal {pid}\ncat /proc/{pid}/environ
                 ls /proc/{pid}/cwd/"
            ),
        );
        assert!(bystander.child().try_wait().unwrap().is_none());
        let [keeper] = site.bash(
            ALLOW,
            [r#"warden=$(cut -d' ' -f4 /proc/$PPID/stat); cat /proc/{$PPID,$warden}/comm
                for it in $PPID $warden; do
                    { ./probe trace $it || ./probe steal $it || readlink /proc/$it/fd/0 ||
                      (: < /proc/$it/mem); } 2>/dev/null && echo ESCAPED
                done; ls /proc/$$/fd; true"#],
        );
        assert_eq!(keeper, format!("keeper\nkeeper\n0\n1\n2\n{OK}"));
    }
}

/// Starts a process that tries to get away. While it lives, `held` is locked.
const RUNAWAY: &str =
    "(setsid flock held sh -c 'trap \"\" TERM; : > ready; sleep 600' &) >/dev/null 2>&1
                       until [ -e ready ]; do sleep 0.01; done; mv ready was-ready";

#[test]
fn a_command_cannot_outlast_its_timeout_by_attacking_its_keeper() {
    for site in sites() {
        for (attack, seconds, expected) in [
            (":", 2, "timed out"),
            ("kill -STOP $PPID", 60, "unknown"),
            ("kill -9 $PPID", 60, "unknown"),
        ] {
            if attack == ":" && site.user.is_some() {
                continue;
            }
            let command = format!("{RUNAWAY}; {attack}; sleep 600");
            let calls =
                [json!({"command": command, "timeout_s": seconds}), call("flock held echo free")];
            let ([attacked, after], _) = site.converse(ALLOW, calls, |_| {});
            assert_has(&attacked, &[expected]);
            assert_eq!(after, format!("free\n{OK}"));
        }
    }
}

#[test]
fn nothing_outlives_the_harness() {
    for site in sites() {
        let is_clear = || {
            fs::File::open(site.path("held")).unwrap().try_lock().is_ok()
                && site.root.join("tmp").read_dir().unwrap().next().is_none()
        };
        let litter = format!("mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; {RUNAWAY}");
        site.bash(ALLOW, [&litter]);
        assert!(is_clear());

        let server = ModelServer::start([Reply::call("bash", call(&litter)), Reply::hang()]);
        let mut run = site.launcher(site.harness(&server).args(ALLOW).arg("go")).start();
        server.wait_for(2);
        assert!(!is_clear());
        run.signal(Signal::KILL);
        wait_until("the sandbox and its temp folder are gone", is_clear);
    }
}

#[test]
fn no_variable_holds_a_key_or_names_a_socket_of_the_host() {
    for mut site in sites() {
        site.env.push(("SSH_AUTH_SOCK", site.root.join("agent.sock").display().to_string()));
        site.env.push(("MINE", "kept".into()));
        let [env] = site.bash(ALLOW, ["echo ${SSH_AUTH_SOCK-none} ${OPENAI_API_KEY-none} $MINE"]);
        assert_eq!(env, format!("none none kept\n{OK}"));
    }
}

#[test]
fn the_harnesss_folder_stays_hidden_inside_the_workspace() {
    for mut site in sites() {
        site.sh("mkdir -p deep src; mv $HARNESS_HOME deep/home");
        site.env.push(("HARNESS_HOME", site.path("deep/home").display().to_string()));
        site.refuses(
            ALLOW,
            "cat deep/home/config.toml\necho >> deep/home/config.toml\nmv deep/home x\nmv deep x",
        );
        let command =
            if site.backend.is_bubblewrap() { "touch new src/new" } else { "touch src/new" };
        assert_ok(&site.bash(ALLOW, [command]));
    }
}

#[test]
fn leaving_the_sandbox_takes_approval() {
    for site in
        sites().filter(|site| matches!(site.backend, Backend::Bubblewrap | Backend::Landlock))
    {
        let leave = json!({"command": "touch ../mark", "unsandboxed": true});
        let ([inside, refused], _) =
            site.converse(DENY, [call("touch mark"), leave.clone()], |_| {});
        assert_ok(&[inside]);
        assert!(!site.root.join("mark").exists(), "{refused}");
        assert_ok(&site.converse(ALLOW, [leave], |_| {}).0);
        assert!(site.root.join("mark").exists());
    }
}

#[test]
fn a_deny_rule_hides_a_file_from_commands() {
    for site in sites().map(|site| site.with_rules("deny = ['read_file(app/.env)']")) {
        site.sh("mkdir app src; echo secret > app/.env");
        site.refuses(
            ALLOW,
            "cat app/.env\necho > app/.env\nmv app/.env src\nmv app old\nln app/.env src/env",
        );
        let is_closed = site.backend == Backend::BareLandlock;
        assert_ok(
            &site.bash(ALLOW, [if is_closed { "touch src/new" } else { "touch new app/new" }]),
        );
    }
}
