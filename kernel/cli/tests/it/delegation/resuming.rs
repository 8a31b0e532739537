//! Runs that stop and go on.

use harness_testkit::Reply;
use rustix::process::Signal;

use super::cast::{FREELY, bash, cast, linger, text};
use crate::screen::Screen;
use crate::support::{CommandExt, Project, Ran, assert_has, wait_until};

fn resume(project: &Project, arguments: &[&str]) -> Ran {
    project.command().args(FREELY).args(["workflow", "resume", &project.id()]).args(arguments).ran()
}

#[test]
fn a_run_that_is_killed_goes_on_with_each_finished_step_run_exactly_once() {
    let source = format!(
        r#"
max_parallel: 1
steps:
  - shell: echo first >> ran; echo kept
  - for_each: [a, b, c]
    shell: 'echo $IT >> ran; if [ $IT = b ] && [ ! -e pid ]; then {}; fi; echo $IT'
    env: {{ IT: "{{{{ item }}}}" }}
  - shell: echo last >> ran; echo "$ALL"
    env: {{ ALL: "{{{{ steps.step1.output }}}} {{{{ steps.step2.output | join }}}}" }}
"#,
        linger("pid")
    );
    for (signal, status) in [(Signal::KILL, None), (Signal::INT, Some(130))] {
        let project = Project::linked();
        let mut running = project.workflow(&source, &[]).start();
        wait_until("it is midway", || project.path("pid").exists());
        resume(&project, &[]).says(&["in use"]);
        running.signal(signal);
        assert_eq!(running.wait().status, status);
        wait_until("its command has ended", || !project.is_running("pid"));
        std::fs::remove_file(project.path("w.yaml")).unwrap();
        assert_eq!(
            resume(&project, &[]).expect(0).says(&["step2[1]: running again"]).stdout,
            "kept abc\n"
        );
        assert_eq!(resume(&project, &[]).expect(0).stdout, "kept abc\n");
        assert_eq!(project.read("ran"), b"first\na\nb\nb\nc\nlast\n");
    }
}

#[test]
fn an_agent_that_was_killed_keeps_what_it_had_learnt() {
    let project = Project::linked();
    project.write("w.yaml", "steps: [{ agent: Work }]");
    let server = cast([
        ("Work", vec![bash("echo learnt"), Reply::hang()]),
        ("An earlier try", vec![text("Finished.")]),
    ]);
    let mut running =
        project.harness(&server).args(FREELY).args(["workflow", "run", "w.yaml"]).start();
    server.wait_for(2);
    running.signal(Signal::KILL);
    running.wait();
    assert_eq!(
        project.run_freely(&server, &["workflow", "resume", &project.id()]).expect(0).stdout,
        "Finished.\n"
    );
    assert_eq!(server.requests()[2].results(), ["learnt\n[exit status 0]"]);
}

#[test]
fn a_failed_run_goes_on_with_a_mended_file_and_only_in_its_workspace() {
    let project = Project::linked();
    project.workflow("steps: [{ shell: echo >> once }, { shell: exit 1 }]", &[]).ran().expect(1);
    resume(&project, &[]).expect(1);
    project.write("sub/w.yaml", "steps: [{ shell: echo >> once }, { shell: echo mended }]");
    resume(&project, &["-C", "sub"]).expect(2).says(&["another workspace"]);
    assert_eq!(resume(&project, &["--file", "sub/w.yaml"]).expect(0).stdout, "mended\n");
    assert_eq!(project.read("once").len(), 1);
}

const GATED: &str = "
steps:
  build: { shell: echo v2 }
  ship: { needs: build, approve: 'Ship {{ steps.build.output }}?', shell: echo shipped }
  aside: { needs: build, shell: echo >> aside }
  tell: { needs: ship, shell: echo told }
";

#[test]
fn a_gate_holds_only_what_needs_it_and_no_mode_opens_it() {
    let project = Project::linked();
    let ran = project.workflow(GATED, &[]).ran().expect(3);
    ran.says(&["gate of `ship`", &format!("workflow resume {} --approve ship", project.id())]);
    resume(&project, &[]).expect(3);
    assert_eq!(resume(&project, &["--approve", "ship"]).expect(0).stdout, "told\n");
    assert_eq!(project.read("aside").len(), 1);
}

#[test]
fn a_gate_asks_on_a_terminal() {
    let project = Project::linked();
    let mut screen = Screen::start(project.workflow(GATED, &[]), (100, 40));
    screen.wait_for("Ship v2?");
    screen.wait_for("[y");
    screen.press("y\r");
    assert_has(&screen.end(Some(0)), &["ship: done", "told"]);
    assert_eq!(
        project.trace(&[])["children"][0]["children"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["status"] == "approved")
            .count(),
        1
    );
}

#[test]
fn an_approval_or_a_skip_does_not_outlast_a_change_of_input() {
    let source = "
inputs: { to: {} }
steps:
- { id: gate, if: inputs.to != 'test', approve: 'Ship to {{ inputs.to }}?' }
- { shell: 'test $TO = prod', env: { TO: '{{ inputs.to }}' } }
";
    let project = Project::linked();
    for first in ["to=test", "to=staging"] {
        project.workflow(source, &["-i", first, "--approve", "gate"]).ran().expect(1);
        resume(&project, &[]).expect(1);
        resume(&project, &["-i", "to=prod"]).expect(3);
    }
}
