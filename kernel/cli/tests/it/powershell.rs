//! PowerShell as the shell.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{CommandExt, Project, assert_has};

fn installed() -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("powershell");
    let program = prefix.join("bin/pwsh");
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "-y", "-q", "-c", "conda-forge", "powershell", "-p"]).arg(&prefix);
        install.ran().expect(0);
    }
    program
}

fn bash_description(server: &ModelServer) -> String {
    let tools = server.requests()[0].body["tools"].as_array().unwrap().clone();
    let bash = tools.iter().find(|tool| tool["function"]["name"] == "bash").unwrap();
    bash["function"]["description"].as_str().unwrap().into()
}

#[test]
fn the_model_is_told_the_language_and_a_deny_rule_says_that_it_cannot_read_it() {
    let project = Project::new();
    let program = project.root.join("pwsh");
    symlink("/bin/false", &program).unwrap();
    project.configure(format!(
        "plugins.shell.config.shell = {program:?}\n\
         plugins.policy-approval.config.deny = ['bash(rm *)']"
    ));
    let call = Reply::call("bash", json!({ "command": "Remove-Item a.txt" }));
    let server = ModelServer::start([call, Reply::text("done")]);
    project.run(&server, &["--approval", "allow", "go"]).expect(0);
    assert_has(&bash_description(&server), &["takes PowerShell, not bash", "Run a shell command"]);
    let told = server.requests()[1].results().remove(0);
    assert_has(&told, &["`bash(rm *)` may apply", "can't read the language of `pwsh`"]);
}

#[test]
#[ignore = "installs PowerShell with micromamba: run `cargo xtask test --real`"]
fn commands_run_in_it_with_and_without_a_sandbox() {
    let program = installed();
    let cases = [
        (r#"'it''s "é" 漢字 🙂 $x \' + ‘!’"#, "it's \"é\" 漢字 🙂 $x \\!\n[exit status 0]"),
        ("(sh -c 'echo é').Length # one letter", "1\n[exit status 0]"),
        ("sh -c 'exit 7'", "[no output]\n[exit status 7]"),
        ("[pscustomobject]@{ name = 'kept' }\nexit 3", "kept"),
        ("exit 3", "[exit status 3]"),
        ("Get-Item nope", "does not exist.\n[exit status 1]"),
        ("Read-Host name", "NonInteractive"),
        ("@($input).Count", "0\n[exit status 0]"),
        ("foo(", "Missing closing ')'"),
        ("Set-Content 'a é.txt' 漢; \"$env:POWERSHELL_TELEMETRY_OPTOUT\"", "1\n[exit status 0]"),
        ("Set-Content ~/outside.txt x", "[exit status"),
    ];
    for (mode, backend) in [("off", "none"), ("workspace", "bubblewrap"), ("workspace", "landlock")]
    {
        let project = Project::new();
        project.write(project.root.join(".config/powershell/profile.ps1"), "'noise'");
        // The build may lie in /tmp, which a sandbox sees only where it is granted.
        let prefix = program.ancestors().nth(2).unwrap();
        project.configure(format!(
            "plugins.workspace.config.add_dirs = [{prefix:?}]\n\
             [plugins.shell.config]\nshell = {program:?}\nbackend = {backend:?}\ncaches = false"
        ));
        let calls = cases.map(|(command, _)| Reply::call("bash", json!({ "command": command })));
        let server = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
        let mut harness = project.harness(&server);
        harness.env("LANG", "en_US.ISO-8859-1").args(["--approval", "allow", "--sandbox", mode]);
        harness.arg("go").ran().expect(0);
        let results = server.requests().last().unwrap().results();
        assert_eq!(results[0], cases[0].1, "{backend}");
        for (result, (_, expected)) in results.iter().zip(cases) {
            assert!(result.contains(expected) && !result.contains('\x1b'), "{backend}: {result}");
        }
        assert_eq!(project.read("a é.txt"), "漢\n".as_bytes());
        assert_eq!(project.root.join("outside.txt").exists(), mode == "off", "{backend}");
    }
}

#[test]
fn no_other_shells_syntax_gets_past_a_deny_rule() {
    let project = Project::new();
    let verdict = |shell: &str, command: &str| {
        let program = project.root.join(shell);
        let _ = symlink("/bin/false", &program);
        project.configure(format!(
            "plugins.shell.config.shell = {program:?}\n[plugins.policy-approval.config]\n\
             deny = ['bash(rm *)', 'read_file(.env)']\nallow = ['bash(echo *)', 'bash(sh *)']"
        ));
        project.run_alone(&["--sandbox", "off", "rules", "check", command]).stdout
    };
    for hidden in
        ["echo hi &>/dev/null rm -rf keep", r"echo $'\'; rm -rf keep; #'", "[[ a || rm == keep ]]"]
    {
        assert_has(&verdict("dash", hidden), &["`bash(rm *)` may apply", "`dash` may not read"]);
    }
    assert_has(
        &verdict("bash", "sh -c 'echo hi &>/dev/null rm -rf keep'"),
        &["`sh` may not read `&>`"],
    );
    assert!(verdict("bash", "echo hi &>/dev/null").starts_with("allow"));
    assert!(verdict("dash", "echo $((1 + 2))").starts_with("allow"));

    let program = project.root.join("pwsh");
    symlink("/bin/false", &program).unwrap();
    project.configure(format!(
        "plugins.shell.config.shell = {program:?}\n[plugins.policy-approval.config]\n\
         deny = ['read_file(.env)']\nallow = ['bash(Get-Content *)']"
    ));
    for (path, verdict) in [("a.txt", "allow"), ("FileSystem::.env", "ask")] {
        let said = project.run_alone(&["rules", "check", &format!("Get-Content {path}")]).stdout;
        assert!(said.starts_with(verdict), "{said}");
    }
}
