//! Completing the command line in a shell, and slips in it.

use std::process::Command;

use harness_testkit::{ModelServer, Reply};

use crate::support::{CommandExt, Project, assert_has, checkout};

/// Calls the script's function as readline would, for each line of input.
const DRIVER: &str = r#"
source "$1"; shift
function=$(complete -p harness | sed 's/.*-F \([^ ]*\).*/\1/')
for line in "$@"; do
    read -ra COMP_WORDS <<< "$line"
    [[ $line == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    "$function" harness "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}" 2> /dev/null
    echo "${COMPREPLY[*]}"
done"#;

#[test]
fn bash_completes_what_the_bundles_declare() {
    let project = Project::linked();
    project.write("schema.json", "");
    for name in ["mine", "mi$(touch ran)"] {
        project.write(project.home.join(format!("profiles/{name}.toml")), "extends = 'coding'");
    }
    let bundle = "[commands.\"cache clear-all\"]\nhelp = 'x'\nflags.speed = { value = 'fast|slow', help = 'y' }";
    project.write(project.home.join("bundles/extra.toml"), bundle);
    let presets = std::fs::read_to_string(checkout().join("plugins/llm/src/presets.toml")).unwrap();
    let chatting = presets.split("[[preset]]").filter(|preset| preset.contains("\nadapter = "));
    let providers = chatting.filter_map(|preset| preset.split('"').nth(1));
    let providers = Vec::from_iter(providers).join(" ");
    let cases = [
        ("harness ses", "sessions"),
        ("harness sessions ex", "export"),
        ("harness sessions export --format ", "markdown html"),
        ("harness --cont", "--context-window --continue"),
        ("harness --sandbox ", "read-only workspace off"),
        ("harness --provider ", &providers),
        ("harness --profile mi", "mine minimal"),
        ("harness plugins list --profile ch", "chat"),
        ("harness --output-schema sch", "schema.json"),
        ("harness cache clear-all --speed f", "fast"),
        ("harness completions z", "zsh"),
    ];
    let script = project.run_alone(&["completions", "bash"]).expect(0).stdout;
    let mut bash = Command::new("bash");
    bash.current_dir(&project.workspace).args(["--norc", "-c", DRIVER, "bash"]);
    bash.arg(project.write(project.root.join("script"), script)).args(cases.map(|case| case.0));
    let offered = bash.ran().expect(0).stdout;
    assert_eq!(Vec::from_iter(offered.lines()), cases.map(|case| case.1));
    assert!(!project.path("ran").exists());

    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_has(&project.run_alone(&["completions", shell]).expect(0).stdout, &["clear-all"]);
    }
    let script = |shell| project.run_alone(&["completions", shell]).stdout;
    assert_has(&script("fish"), &["-- $cmd VALUE"]);
    assert!(!script("zsh").contains("positional arguments:' \\\n\":: :_harness_commands"));
    project.run_alone(&["completions", "csh"]).expect(2).says(&["bash", "zsh"]);
}

#[test]
fn a_slip_in_a_subcommand_is_refused_and_a_prompt_is_not() {
    let (project, server) = (Project::linked(), ModelServer::with(|_| Reply::text("ok")));
    let slips = [
        ("sesions list", "sessions list"),
        ("session lsit --json", "sessions list"),
        ("plugin add ./x", "plugins add ./x"),
        ("docter", "doctor"),
        ("completion bash", "completions bash"),
        ("help", "--help"),
    ];
    for (typed, meant) in slips {
        let ran = project.harness(&server).args(typed.split(' ')).ran().expect(2);
        assert_has(&(ran.stderr + &ran.stdout), &[&format!("did you mean `harness {meant}`?")]);
    }
    assert!(server.requests().is_empty());

    let prompts = [
        "rust",
        "confirm",
        "session handling is broken",
        "plugin add support for x",
        "help me",
        "-- docter",
        "--continue docter",
    ];
    for prompt in prompts {
        project.harness(&server).args(prompt.split(' ')).ran().expect(0);
    }
    project.run(&server, &["sesions list"]).expect(0);
    assert_eq!(server.requests().len(), prompts.len() + 1);
}
