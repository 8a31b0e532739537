//! Which back end is used, and what happens if there is none.

use super::{ALLOW, Backend, DENY, Site, call, sites};
use crate::support::assert_has;

#[test]
fn without_a_sandbox_commands_need_approval_and_the_user_is_told_why() {
    let site = Site::new(Backend::Landlock, None);
    site.configure("[plugins.shell.config]\nbackend = 'landlock'\nlandlock_abi = 2");
    assert_has(&site.doctor(), &["none: commands need approval", "Linux 6.2"]);

    site.bash(DENY, ["touch mark"]);
    let [refused] = site.bash(&["--approval", "allow", "--sandbox", "read-only"], ["touch mark"]);
    assert_has(&refused, &["was not run", "no sandbox", "--sandbox off"]);
    assert!(!site.path("mark").exists());

    for (mode, warnings) in [("workspace", 1), ("off", 0)] {
        let flags = [ALLOW, &["--sandbox", mode]].concat();
        let (_, ran) =
            site.converse(&flags, ["true", &format!("touch ../{mode}")].map(call), |_| {});
        assert_eq!(ran.stderr.matches("run unconfined").count(), warnings, "{}", ran.stderr);
        assert!(site.root.join(mode).exists());
    }
}

#[test]
fn landlock_stands_in_for_a_bubblewrap_that_fails_and_none_is_taken_from_the_workspace() {
    for mut site in sites().filter(|site| site.backend == Backend::Landlock) {
        site.configure("");
        site.sh(r#"mkdir bin ~/linked ~/broken; printf '#!/bin/sh\n: > %s/ran\n' $PWD > bin/bwrap
                   printf '#!/bin/sh\necho no namespaces >&2; exit 1\n' > ~/broken/bwrap
                   chmod +x bin/bwrap ~/broken/bwrap; ln -s $PWD/bin/bwrap ~/linked"#);
        let root = site.root.display().to_string();
        site.env.push((
            "PATH",
            format!("bin:{root}/workspace/bin:{root}/linked:{root}/broken:/usr/bin:/bin"),
        ));
        assert_has(&site.doctor(), &["landlock, in mode", "(no namespaces)", "reported, not"]);
        site.refuses(ALLOW, "touch ~/mark");
        assert!(!site.path("ran").exists());
    }
}
