//! The same through a real `ssh` and `sshd`.

use rustix::process::Signal;

use super::losing::{Midway, signal};
use super::sshd::Sshd;
use super::{Far, working};

fn behind_ssh() -> (Far, Sshd) {
    let far = Far::new();
    let sshd = Sshd::start(&far.home);
    far.reach_by(&sshd.prefix(sshd.port, "user"), "");
    (far, sshd)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs OpenSSH: run `cargo xtask test --real`"]
async fn both_providers_keep_their_contracts() {
    let (far, sshd) = behind_ssh();
    working::keep_the_contracts(&far, &sshd.prefix(sshd.port, "user")).await;
}

#[test]
#[ignore = "needs OpenSSH and a sandbox: run `cargo xtask test --real`"]
fn a_task_is_done_within_the_rules_and_the_sandbox() {
    let (far, _sshd) = behind_ssh();
    working::do_a_coding_task(&far);
    working::keep_to_the_rules(&far);
    working::keep_to_the_sandbox(&far);
}

#[test]
#[ignore = "needs OpenSSH: run `cargo xtask test --real`"]
fn a_lost_connection_is_made_again() {
    let (far, sshd) = behind_ssh();
    let mut exec = far.script("shift; echo $$ >> \"$HOME/connections\"; exec \"$@\"");
    exec.extend(sshd.prefix(sshd.port, "user"));
    far.reach_by(&exec, "");
    let midway = Midway::reach(&far);
    signal(far.connections()[0], Signal::KILL);
    midway.recovers();
}

#[test]
#[ignore = "needs OpenSSH: run `cargo xtask test --real`"]
fn a_failure_is_told_in_the_words_of_ssh() {
    let (far, sshd) = behind_ssh();
    let refused = |key, option: &str, words: &[&str]| {
        let mut exec = sshd.prefix(sshd.port, key);
        exec.insert(1, option.into());
        far.reach_by(&exec, "");
        far.refused(&[]).says(words);
    };
    refused("stranger", "-T", &["Permission denied (publickey)", "log in by a key"]);
    refused("user", "-oUserKnownHostsFile=none", &["Host key verification failed", "run it once"]);
    refused("user", "-tt", &["a terminal", "take `-t` out"]);
    refused("user", "-n", &["ssh no `-n`"]);
}
