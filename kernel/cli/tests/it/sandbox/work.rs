//! Real work needs no way out of the sandbox.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::network::serve;
use super::{ALLOW, Backend, DENY, OK, ORDINARY, Site, assert_ok, call, give, sites, sites_with};
use crate::support::{CommandExt, assert_has};

/// A folder that every user can read, and that no site gives away.
fn public_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn before_path(folders: &str) -> String {
    format!("{folders}:{}", std::env::var("PATH").unwrap())
}

#[test]
fn commands_need_no_approval_and_share_a_private_temp_folder() {
    for site in sites() {
        site.sh("mkdir ~/added");
        let added = site.root.join("added");
        let flags = [DENY, &["--add-dir", added.to_str().unwrap()]].concat();
        let commands = [
            "mkdir -p a/b && echo one > a/b/file && mv a/b/file . && cp file ../added/",
            "echo two > $TMPDIR/note",
            "cat file $TMPDIR/note >/dev/stdout",
        ];
        let results = site.bash(&flags, commands);
        assert_ok(&results);
        assert_eq!(results[2], format!("one\ntwo\n{OK}"));
        assert_eq!(site.sh("cat ~/added/file; ls -A"), "one\na\nfile\n");
        assert_has(&site.bash(DENY, ["cat $TMPDIR/note"])[0], &["No such file"]);
    }
}

#[test]
fn git_commits_also_in_a_linked_worktree() {
    let commit = "echo x >> file && git add file && git commit -qm more && git checkout -qb next";
    for site in sites() {
        site.sh("git init -q; git commit -qm first --allow-empty");
        let worktree = ["git worktree add -q tree", "git worktree remove tree && git gc -q"];
        assert_ok(&site.bash(ALLOW, [commit, worktree[0], worktree[1]]));

        site.sh(
            "cd; mv workspace main; cd main; git branch -qm old; git worktree add -q ../workspace",
        );
        assert_ok(&site.bash(ALLOW, [commit]));
        assert_eq!(site.sh("git -C ~/main log --format=%s next"), "more\nmore\nfirst\n");
        site.refuses(ALLOW, "echo x > ~/main/file");
        let [hook] = site.bash(ALLOW, ["touch ~/main/.git/hooks/pre-commit"]);
        assert_has(
            &hook,
            &[if site.backend.is_bubblewrap() { "Read-only" } else { "but changed" }],
        );
    }
}

/// Serves the crate `dep` as a registry on the host's loopback, and returns the index's address.
fn cargo_registry(site: &Site) -> String {
    let sum =
        site.sh(r#"cd; mkdir -p dep-1.0.0/src; echo 'pub const N: u8 = 7;' > dep-1.0.0/src/lib.rs
        printf '[package]\nname = "dep"\nversion = "1.0.0"' > dep-1.0.0/Cargo.toml
        tar czf dep.crate dep-1.0.0; sha256sum dep.crate"#);
    let archive = std::fs::read(site.root.join("dep.crate")).unwrap();
    let entry =
        json!({"name": "dep", "vers": "1.0.0", "deps": [], "cksum": sum[..64], "features": {}});
    let config = json!({"dl": format!("http://127.0.0.1:{}", serve(move |_| archive.clone()))});
    let index =
        serve(move |path| if path == "/config.json" { &config } else { &entry }.to_string().into());
    format!("sparse+http://127.0.0.1:{index}/")
}

#[test]
fn cargo_fetches_a_dependency_and_its_tests_pass() {
    // The toolchain may be in a home folder that another user can't enter.
    let (tools, sysroot) = (public_folder(), Command::new("rustc").arg("--print=sysroot").ran());
    let copy = r#"cp -al "$0/bin" "$0/lib" . 2>/dev/null || cp -af "$0/bin" "$0/lib" ."#;
    let mut sh = Command::new("sh");
    sh.args(["-c", copy, sysroot.stdout.trim()]).current_dir(&tools).ran().expect(0);
    for mut site in sites() {
        site.env.push(("PATH", before_path(&format!("{}/bin", tools.path().display()))));
        site.env.push(("RUSTUP_HOME", tools.path().display().to_string()));
        site.env.push(("CARGO_REGISTRIES_LOCAL_INDEX", cargo_registry(&site)));
        site.write(
            "Cargo.toml",
            "package = { name = 'a', edition = '2024' }\nlib.doctest = false\n\
             dependencies.dep = { version = '1', registry = 'local' }",
        );
        site.write(
            "src/lib.rs",
            r#"#[test] fn uses_loopback_and_temp() {
                let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
                std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                std::fs::write(std::env::temp_dir().join("file"), [dep::N]).unwrap();
            }"#,
        );
        assert_ok(&site.bash(ALLOW, ["cargo fetch"]));
        let [result] = site.bash(DENY, ["cargo test"]);
        assert_has(&result, &["1 passed", OK]);
    }
}

#[test]
#[ignore = "installs pytest: run `cargo xtask test --real`"]
fn pytest_passes() {
    let tools = public_folder();
    let install = ["-m", "pip", "install", "--quiet", "pytest==8.4.2", "--target"];
    Command::new("python3").args(install).arg(tools.path()).ran().expect(0);
    for mut site in sites() {
        site.env.push(("PATH", before_path(&format!("{}:/usr/bin", tools.path().display()))));
        site.env.push(("PYTHONPATH", tools.path().display().to_string()));
        site.write(
            "test_it.py",
            "import asyncio, socket, subprocess\n\
             def test_it(tmp_path):\n\
             \x20   (tmp_path / 'file').write_text('x')\n\
             \x20   asyncio.run(asyncio.sleep(0))\n\
             \x20   with socket.create_server(('127.0.0.1', 0)) as server:\n\
             \x20       socket.create_connection(server.getsockname()).close()\n\
             \x20   subprocess.run(['true'], check=True)\n",
        );
        let [result] = site.bash(DENY, ["python3 -m pytest"]);
        assert_has(&result, &["1 passed", OK]);
    }
}

#[test]
fn caches_can_be_written_but_no_config_or_folder_on_path() {
    for mut site in sites() {
        site.sh(
            "cd; mkdir -p .cargo/bin .cargo/registry .npm pip-cache uv/bin; : > .cargo/config.toml",
        );
        let path = ["uv/bin", ".cargo/bin"].map(|it| site.root.join(it).display().to_string());
        site.env.push(("PATH", before_path(&path.join(":"))));
        for (name, folder) in
            [("PIP_CACHE_DIR", "pip-cache"), ("UV_CACHE_DIR", "uv"), ("GOCACHE", "")]
        {
            site.env.push((name, site.root.join(folder).display().to_string()));
        }
        assert_ok(&site.bash(ALLOW, ["touch ~/.cargo/registry/x ~/.npm/x ~/pip-cache/x"]));
        site.refuses(
            ALLOW,
            "touch ~/.cargo/bin/x\necho >> ~/.cargo/config.toml\ntouch ~/uv/bin/x\ntouch ~/x",
        );

        site.configure(format!(
            "[plugins.shell.config]\ncaches = false\n{}",
            site.backend.config()
        ));
        site.refuses(ALLOW, "touch ~/.npm/y");
    }
}

#[test]
fn root_can_work_in_another_users_checkout() {
    let is_root = rustix::process::geteuid().is_root();
    for site in sites().filter(|site| is_root && site.user.is_none()) {
        site.sh("echo theirs | tee file ~/outside");
        give(&site.workspace, ORDINARY);
        assert_ok(&site.bash(ALLOW, ["echo more >> file && touch new"]));
        site.refuses(ALLOW, "echo more >> ~/outside");
    }
}

#[test]
fn a_rule_lets_git_push_leave_the_sandbox() {
    for site in sites().map(|site| site.with_rules("allow = ['unsandboxed(git push *)']")) {
        site.sh(
            "git init -q --bare ~/remote; git init -qb main; git commit -qm first --allow-empty
                 git remote add origin ~/remote",
        );
        let outside = |command| json!({"command": command, "unsandboxed": true});
        let push = "git push -u origin main";
        let calls = [call(push), outside(push), outside("touch ../mark"), call("git status -sb")];
        let ([blocked, pushed, _, status], _) = site.converse(DENY, calls, |_| {});
        assert!(!blocked.ends_with(OK), "{blocked}");
        assert_has(&blocked, &["`unsandboxed`"]);
        assert_has(&status, &["main...origin/main"]);
        assert_ok(&[pushed, status]);
        assert!(!site.root.join("mark").exists());
    }
}

#[test]
fn shared_memory_is_the_sessions_own() {
    for site in sites().filter(|site| site.backend != Backend::BareLandlock) {
        let file = format!("/dev/shm/harness-test-{}", std::process::id());
        let [_, read] = site.bash(DENY, [&format!("echo one > {file}"), &format!("cat {file}")]);
        assert_eq!(read, format!("one\n{OK}"));
        assert!(!std::path::Path::new(&file).exists());
    }
}

#[test]
fn a_failure_that_misleads_is_explained() {
    for mut site in sites_with(|backend| backend == Backend::Bubblewrap) {
        site.sh("git init -q; mkdir sub; : > sub/file");
        site.project.workspace.push("sub");
        let commands = [
            "git add file",
            "cat /tmp/from-a-file-tool",
            "cat $PWD/absent",
            "echo 'curl: (52) Empty reply from server'; exit 52",
        ];
        let [git, temp, plain, curl] = site.bash(DENY, commands);
        assert_has(&git, &["--add-dir"]);
        assert_has(&temp, &["file tools"]);
        assert!(!plain.contains("sandbox"), "{plain}");
        assert_has(&curl, &["no listener"]);
    }
}
