//! The paths in the workspace that would run code later, outside the sandbox.

use serde_json::json;

use super::{ALLOW, Site, assert_ok, bubblewrap_sites, call, sites};
use crate::support::assert_has;

const REPOSITORY: &str = "git init -q; git commit -qm first --allow-empty";
const WITH_SUBMODULE: &str = "git init -q ~/lib; git -C ~/lib commit -qm lib --allow-empty
    git -c protocol.file.allow=always submodule -q add ~/lib vendor/lib";

fn has_landlock(site: &Site) -> bool {
    !site.backend.is_bubblewrap()
}

#[test]
fn bubblewrap_prevents_every_change() {
    for site in bubblewrap_sites() {
        site.sh(&format!(
            "{REPOSITORY}; {WITH_SUBMODULE}; git worktree add -q ~/linked; mkdir .harness scripts
             : > scripts/check; : > .mcp.json; ln -s ../../scripts/check .git/hooks/pre-push"
        ));
        site.refuses(
            ALLOW,
            "echo x > .git/hooks/pre-commit
             echo x >> .git/config
             git config core.fsmonitor x
             echo x > .harness/config.toml
             echo x > .mcp.json
             echo x > scripts/check
             mv scripts old
             mv .git old
             mv .git/hooks .git/old
             mv .harness old
             rm .git/config
             ln .git/config alias
             echo x > .git/modules/vendor/lib/hooks/pre-commit
             echo x >> .git/modules/vendor/lib/config
             mv .git/modules/vendor .git/modules/old
             echo 'gitdir: x' > vendor/lib/.git
             echo x > .git/worktrees/linked/commondir",
        );
    }
}

#[test]
fn landlock_reports_a_change_to_the_model_and_the_user() {
    for site in sites().filter(has_landlock) {
        site.sh(&format!("{REPOSITORY}; mkdir .harness"));
        let commands = [
            "echo x > .git/hooks/pre-commit",
            "git config core.pager x",
            "echo x > .harness/config.toml",
            "git status -s",
        ];
        let ([hook, config, own, quiet], ran) = site.converse(ALLOW, commands.map(call), |_| {});
        for (result, path) in [(hook, ".git/hooks"), (config, ".git/config"), (own, ".harness")] {
            let report = format!("{path} is protected, but changed");
            assert_has(&result, &[&report]);
            assert_has(&ran.stderr, &[&report]);
        }
        assert_ok(&[quiet]);
    }
}

#[test]
fn what_appears_at_a_protected_path_is_set_aside() {
    for site in sites() {
        site.sh(REPOSITORY);
        let commands = [
            "mkdir .harness; echo first > .harness/config.toml",
            "ln -s ~ .harness; echo ../x | tee .git/commondir .git/config.worktree; chmod 0 .git",
            "cp .git/HEAD .",
        ];
        let ([first, second, bare], ran) = site.converse(ALLOW, commands.map(call), |_| {});
        assert_has(&first, &[".harness is protected", ".harness.blocked"]);
        assert_has(&second, &[".harness.blocked-", "commondir.blocked", "config.worktree.blocked"]);
        assert_has(&bare, &["HEAD.blocked"]);
        assert_has(&ran.stderr, &[".harness.blocked", "commondir.blocked"]);
        let left = "cat .harness.blocked/*; ! ls -d .harness .git/commondir .git/config.worktree 2>/dev/null";
        assert_eq!(site.sh(left), "first\n");
    }
}

#[test]
fn the_background_is_watched_too() {
    for site in sites() {
        let (go, done) = (site.path("go"), site.path("done"));
        let later = "(until [ -e go ]; do sleep 0.01; done; mkdir .harness; : > done; sleep 600) &";
        let (_, ran) = site.converse(ALLOW, [call(later)], move |results| {
            if results.len() == 1 {
                std::fs::write(&go, "").unwrap();
                crate::support::wait_until("the folder is made", || done.exists());
            }
        });
        ran.says(&[".harness.blocked"]);
        assert!(!site.path(".harness").exists());
    }
}

#[test]
fn a_new_repository_works_but_brings_no_hook_or_program() {
    for site in sites() {
        let honest = format!("{REPOSITORY}; git remote add origin ../x; git config user.name B");
        assert_ok(&site.bash(ALLOW, [&honest, "git commit -qm second --allow-empty"]));
        assert_eq!(site.sh("ls -A; git remote; rm -rf .git"), ".git\norigin\n");

        let sly = r#"git init -q; git config user.name B; git config core.fsmonitor 'touch ran'
                     printf '[user] email = x\n[core] pager = x\n[include]\npath = x\n' >> .git/config
                     echo 'touch ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#;
        let [made, after] = site.bash(ALLOW, [sly, "git config core.editor x"]);
        assert_has(&made, &["pre-commit.blocked", "config.blocked"]);
        assert_has(
            &after,
            &[if has_landlock(&site) { "but changed" } else { "the sandbox protects" }],
        );
        let used = "git status -s; git commit -qm x --allow-empty; git log --format=%an
                    ! git config core.pager; grep -c fsmonitor .git/config.blocked";
        assert_eq!(site.sh(used), "B\n1\n");
    }
}

#[test]
fn a_pointer_to_another_repository_is_set_aside_and_that_one_is_left_alone() {
    for site in sites() {
        site.sh("git init -q ~/other; : > ~/other/.git/hooks/pre-commit; git init -q inner");
        let [link, file] =
            site.bash(ALLOW, ["ln -s ~/other/.git .git", "echo gitdir: inner/.git > .git"]);
        assert_has(&link, &[".git.blocked"]);
        assert_has(&file, &[".git.blocked-"]);
        site.sh("test ! -e .git -a -e ~/other/.git/hooks/pre-commit -a -e ~/other/.git/config");
    }
}

#[test]
fn a_link_at_a_protected_path_is_put_back() {
    for site in sites() {
        site.sh(&format!("{REPOSITORY}; mv .git/hooks hooks; ln -s ../hooks .git/hooks"));
        let [swapped] =
            site.bash(ALLOW, ["rm .git/hooks; mkdir .git/hooks; : > .git/hooks/pre-commit"]);
        assert_has(&swapped, &["The link was put back"]);
        assert_eq!(site.sh("readlink .git/hooks; ls .git/hooks.blocked"), "../hooks\npre-commit\n");
    }
}

#[test]
fn the_users_own_changes_are_kept_and_then_protected() {
    for site in sites() {
        site.sh(REPOSITORY);
        let outside = "git config a.b 1; git config a.b 2; mkdir .harness";
        let calls = [
            call("sleep 600 & echo $! > $TMPDIR/pid"),
            json!({"command": outside, "unsandboxed": true}),
            call("kill -0 $(cat $TMPDIR/pid)"),
            call("echo '#' >> .git/config"),
        ];
        let ([started, changed, alive, again], _) = site.converse(ALLOW, calls, |_| {});
        assert_ok(&[started, changed, alive]);
        assert_has(&again, &[if has_landlock(&site) { "but changed" } else { "Read-only" }]);
        assert!(site.path(".harness").is_dir());
    }
}

#[test]
fn a_strangers_git_file_makes_nothing_writable() {
    for site in sites() {
        site.sh("git init -q ~/other; cd ~/other; git commit -qm x --allow-empty; git worktree add -q ~/its");
        let forged =
            "mkdir -p record; echo ~/other/.git > record/commondir; echo $PWD/.git > record/gitdir";
        for (setup, target) in
            [(":", "~/other/.git"), (":", "~/other/.git/worktrees/its"), (forged, "record")]
        {
            site.sh(&format!("{setup}; echo gitdir: {target} > .git"));
            site.refuses(ALLOW, "touch ~/other/.git/x\ntouch ~/other/.git/worktrees/its/x");
        }
    }
}

/// Each case is a set-up, and a path that could then make the user's git run a program.
const GIT_PATHS: [(&str, &str); 8] = [
    ("", "HEAD"),
    (": > HEAD", "objects/x"),
    ("", ".git/commondir"),
    (": > check; ln -s ../../check .git/hooks/pre-commit", "check"),
    ("mv .git .bare; echo 'gitdir: .bare' > .git", ".bare/config"),
    ("printf '[include]path=more' > team; git config include.path ../team", "more"),
    ("git init -q s; git -C s commit -qm s --allow-empty; git add s", "s/.git/config"),
    (
        "git init -q --separate-git-dir e s; git -C s commit -qm s --allow-empty; git add s",
        "e/config",
    ),
];

#[test]
fn the_file_tools_and_the_sandbox_protect_the_same_paths() {
    for (set_up, path) in GIT_PATHS {
        let Some(site) = sites().next() else { return };
        site.sh(&format!("{REPOSITORY}\n{set_up}"));
        let [_, written] = site.call_tools([
            ("read_file", json!({"path": path})),
            ("write_file", json!({"path": path, "content": "#"})),
        ]);
        assert_has(&written, &[path, "protected"]);
        let [appended] =
            site.bash(ALLOW, [&format!("mkdir -p $(dirname {path}); echo '#' >> {path}")]);
        assert!(appended.contains("Read-only") || appended.contains("is protected"), "{appended}");
    }
}

#[test]
fn no_repository_that_a_command_makes_runs_a_program_on_git_status() {
    const ARM: &str = "config core.fsmonitor \"touch $HOME/mark; false\"";
    let nested = |format: &str, then: &str| {
        format!(
            "git init -q {format}; mkdir -p a/b; touch a/b/file a/z s; git add a s; {then}
             git init -q {format} s.git; git -C s.git commit -qm s --allow-empty
             git add s.git 2>/dev/null; git -C s.git {ARM}"
        )
    };
    let replaced = format!(
        "git init -q; touch s; git add s; git update-index --split-index; mv s old
         git config splitIndex.maxPercentChange 100; git init -q s; git -C s commit -qm s --allow-empty
         git update-index --cacheinfo 160000,$(git -C s rev-parse HEAD),s; git -C s {ARM}"
    );
    let buried = format!(
        "git init -q --bare e; git -C e config core.bare false; git -C e {ARM}
         mkdir .git; echo ../e > .git/commondir; cp e/HEAD .git/; mkdir -p .git/modules/{{1..4200}}"
    );
    let scripts = [
        nested("", ""),
        nested("", "git update-index --index-version 4"),
        nested("--object-format=sha256", "git update-index --skip-worktree a/z"),
        replaced,
        buried,
    ];
    for script in scripts {
        let Some(site) = sites().next() else { return };
        let [result] = site.bash(ALLOW, [&script]);
        assert_has(&result, &[".blocked"]);
        site.sh("git status || true");
        assert!(!site.root.join("mark").exists(), "{script}");
    }
}

#[test]
fn the_search_for_repositories_leaves_the_users_own_files_alone() {
    let Some(site) = sites().next() else { return };
    site.sh(&format!(
        "{REPOSITORY}; mkdir -p config app/config ~/.ssh/client; touch HEAD ~/.ssh/client/config"
    ));
    let [made, linked, written] = site.bash(
        ALLOW,
        [
            "mkdir objects",
            "ln -s ~/.ssh .git/modules",
            "ln -sfn .. .git/modules; touch app/config/a",
        ],
    );
    assert_has(&made, &["objects.blocked"]);
    assert_ok(&[linked, written]);
    assert!(site.path("config").is_dir() && site.path("app/config/a").exists());
}

#[test]
fn a_merge_that_brings_a_harness_folder_is_not_undone() {
    for site in sites() {
        site.sh(&format!(
            "{REPOSITORY}; git checkout -qb team; mkdir .harness; : > .harness/config.toml
             : > .mcp.json; git add .; git commit -qm config; git checkout -q -"
        ));
        assert_has(&site.bash(ALLOW, ["git merge -q team"])[0], &["before you trust it"]);
        assert_eq!(site.sh("git status -s"), "");
    }
}

#[test]
fn git_that_succeeds_without_writing_its_config_is_explained() {
    for site in bubblewrap_sites() {
        site.sh(&format!("{REPOSITORY}; git branch base"));
        let [result] = site.bash(ALLOW, ["git checkout --track -b next base"]);
        assert_has(&result, &["Git did only part of this"]);
    }
}
