//! What a release stored opens whole. docs/compatibility.md says how a sample is made.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::mcp::oauth::browser::SigningIn;
use crate::mcp::oauth::guarded::Guarded;
use crate::screen::{Screen, UP};
use crate::slash::setup;
use crate::support::{CommandExt, Project, assert_has, json_lines};
use crate::{reference, server};

/// Much is filed under the workspace's path, so every sample is made and opened here.
const ROOT: &str = "/tmp/harness-sample";
const SAMPLES: [&[u8]; 2] =
    [include_bytes!("../fixtures/stored-1.tar.gz"), include_bytes!("../fixtures/stored-2.tar.gz")];
const PACKED: [&[u8]; 1] = [include_bytes!("../fixtures/packed-1.tar.gz")];
const FLOW: &str = "steps:\n  - shell: echo ran >> runs; echo first\n  - {id: gate, approve: true}\n\
    output: '{{ steps.step1.output }} was kept'";

/// One test at a time has the folder.
struct Site(Project, File);

impl Site {
    fn empty() -> Self {
        let lock = File::open("/tmp").unwrap();
        lock.lock().unwrap();
        let (mut project, root) = (Project::linked().uninspected(), Path::new(ROOT));
        (project.root, project.home, project.workspace) =
            (root.into(), root.join("home"), root.join("workspace"));
        let _ = fs::remove_dir_all(root);
        [&project.home, &project.workspace]
            .map(fs::create_dir_all)
            .into_iter()
            .for_each(Result::unwrap);
        Self(project, lock)
    }

    fn of(sample: &[u8]) -> Self {
        let site = Self::empty();
        thaw(sample, Path::new(ROOT));
        site
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = (fs::remove_dir_all(ROOT), self.1.unlock());
    }
}

/// Where a new sample is left.
pub fn made(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Makes a sample of these folders in `root`.
pub fn freeze(name: &str, root: &Path, folders: &[&str]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    archive.follow_symlinks(false);
    folders.iter().for_each(|it| archive.append_dir_all(it, root.join(it)).unwrap());
    let sample = archive.into_inner().unwrap().finish().unwrap();
    fs::write(made(name), &sample).unwrap();
    sample
}

pub fn thaw(sample: &[u8], root: &Path) {
    let mut archive = tar::Archive::new(GzDecoder::new(sample));
    // With their old times, `gc` would take them.
    archive.set_preserve_mtime(false);
    archive.unpack(root).unwrap();
}

fn printed(project: &Project, line: &str) -> String {
    project.run_alone(&Vec::from_iter(line.split(' '))).expect(0).stdout
}

fn secret() -> String {
    format!("ghp_{}", "Zq8xK2mP9vL4".repeat(3))
}

fn store(project: &Project) {
    setup::set_up(project);
    project.write("notes.txt", "old\n");
    project.write("token.txt", secret());
    project.write("spare", "");
    let model = ModelServer::start([
        Reply::call("read_file", json!({ "path": "token.txt" })),
        Reply::call("bash", json!({ "command": "echo new > notes.txt; yes spilled | head -9000" })),
        Reply::call("subagent", json!({ "task": "Count to one." })),
        Reply::text("One."),
        Reply::text("All done."),
    ]);
    let ran = project
        .run(&model, &["--json", "--approval", "allow", "--sandbox", "off", "Change the notes."]);
    let session = json_lines(&ran.expect(0).stdout).pop().unwrap()["session_id"].take();

    let model = ModelServer::start([
        Reply::call("bash", json!({ "command": "rm spare" })),
        Reply::text("Gone."),
    ]);
    let mut screen = Screen::open(project, &model, &["--sandbox", "off"]);
    screen.say("Tidy up.");
    screen.wait_for("a  Always");
    screen.press("a\r");
    screen.settle_after("Gone.");
    screen.quit();

    project.write("flow.yaml", FLOW);
    let ran = project.run_alone(&[
        "--json",
        "--approval",
        "allow",
        "--sandbox",
        "off",
        "workflow",
        "run",
        "flow.yaml",
    ]);
    let run = json_lines(&ran.expect(3).stdout).pop().unwrap()["session_id"].take();

    project.write("guide.md", "# Travel\n\nBook flights two weeks ahead. 退款 within a week.\n\n# Desks\n\nAsk the porter.");
    project.write("people.csv", "source,relation,target,since\nZoé Müller,knows,Bo,2020\n");
    project.write(".harness/config.toml", "plugins.agent-loop.config.max_steps = 77");
    let guarded = Guarded::start();
    project.write("mcp.toml", format!("plugins.mcp.config.servers.work.url = {:?}", guarded.url()));
    SigningIn::start(project.command().args([
        "-c",
        "mcp.toml",
        "mcp",
        "login",
        "work",
        "--no-browser",
    ]))
    .agree()
    .expect(0);
    for line in [
        "memory add Deploys_go_out_on_Tuesdays --pin",
        "knowledge add kb guide.md",
        "graph import org people.csv",
        "trust",
        "plugins new weather --lang python",
        "--profile chat plugins add weather",
    ] {
        printed(project, line);
    }
    let key = server::stored::store(project);
    project.write("made.json", json!({ "session": session, "run": run, "key": key }).to_string());
}

fn read(project: &Project) {
    let made: Value = serde_json::from_slice(&project.read("made.json")).unwrap();
    let [session, run, key] = ["session", "run", "key"].map(|it| made[it].as_str().unwrap());
    let sessions = project.home.join("sessions").read_dir().unwrap().map(|it| it.unwrap().path());
    for log in sessions.flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path()) {
        json_lines(&fs::read_to_string(log).unwrap_or_default())
            .iter()
            .for_each(reference::assert_documented);
    }
    for (line, parts) in [
        (&*format!("trace {session}"), &["bash", "subagent"][..]),
        (&format!("sessions rewind {session} --files --yes"), &[]),
        (&format!("workflow resume {run} --approve gate"), &["first was kept"]),
        ("rules list", &["bash(rm spare)"]),
        ("config show", &["max_steps = 77"]),
        ("memory search tuesdays --json", &["Deploys_go_out", r#""pinned": true"#]),
        ("knowledge search kb 退款 --method keyword --json", &["Book flights"]),
        ("knowledge search kb porter --method vector --limit 1 --json", &["Ask the porter."]),
        ("knowledge add kb guide.md", &["1 unchanged"]),
        ("graph search org zoe --json", &["Zoé Müller", "Bo", "2020"]),
    ] {
        assert_has(&printed(project, line), parts);
    }
    assert_eq!([project.read("notes.txt"), project.read("runs")], [b"old\n", b"ran\n"]);

    // The addresses in the sample are long gone, so all goes through this proxy.
    let proxy = ModelServer::with(|request| match &request.results()[..] {
        [_, spilled, _] => {
            let path = spilled[spilled.find(ROOT).unwrap()..]
                .split([' ', '\n', '`', ']', ';', ','])
                .next()
                .unwrap();
            let spilled = json!({ "path": path.trim_end_matches('.'), "offset": 4500, "limit": 1 });
            Reply::calls([("read_file", spilled), ("read_file", json!({ "path": "token.txt" }))])
        }
        _ => Reply::text("done"),
    });
    let through = |line: &[&str]| {
        project.command().env("HTTP_PROXY", proxy.origin()).args(line).ran().expect(0)
    };
    through(&["--resume", session, "Look again."]);
    let request = proxy.requests().pop().unwrap();
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {}", setup::KEY)));
    let [masked, _, child, spilled, masked_again] = request.results().try_into().unwrap();
    assert_has(&(child + &spilled), &["One.", "4500\tspilled"]);
    assert!(
        masked.lines().next() == masked_again.lines().next() && !masked.contains(&secret()),
        "{masked} {masked_again}"
    );
    let out = through(&["-c", "mcp.toml", "mcp", "logout", "work"]);
    assert_has(&(out.stdout + &out.stderr).to_lowercase(), &["signed out"]);

    let mut screen = Screen::open(project, &proxy, &[]);
    screen.press(UP);
    screen.wait_for("› Tidy up.");
    screen.press("\x03");
    screen.quit();
    server::stored::read(project, key);
}

/// It was made by that release's `plugins new`, and has that release's SDK.
fn call_the_plugin(project: &Project) {
    let model =
        ModelServer::start([Reply::call("greet", json!({ "name": "Ada" })), Reply::text("done")]);
    project.run(&model, &["--profile", "chat", "--approval", "allow", "go"]).expect(0);
    assert_has(&model.requests()[1].results()[0], &["Hello", "Ada"]);
    printed(project, "--profile chat plugins remove weather");
}

fn add_and_call(archive: &[u8]) {
    let project = Project::linked();
    project.write("weather.tar.gz", archive);
    printed(&project, "--profile chat plugins add weather.tar.gz");
    call_the_plugin(&project);
}

#[test]
fn what_each_release_stored_opens_whole() {
    SAMPLES.into_iter().for_each(|sample| read(&Site::of(sample).0));
}

#[test]
#[ignore = "needs Python"]
fn each_releases_python_plugin_still_runs() {
    SAMPLES.into_iter().for_each(|sample| call_the_plugin(&Site::of(sample).0));
    PACKED.into_iter().for_each(add_and_call);
}

#[test]
#[ignore = "needs Python"]
fn this_version_makes_a_sample_that_it_reads() {
    let site = Site::empty();
    store(&site.0);
    fs::remove_dir_all(site.0.home.join("cache")).unwrap();
    freeze("stored.tar.gz", Path::new(ROOT), &["."]);
    read(&site.0);
    call_the_plugin(&site.0);

    let packed = made("packed.tar.gz");
    site.0.run_alone(&["plugins", "pack", "weather", "-o", packed.to_str().unwrap()]).expect(0);
    add_and_call(&fs::read(packed).unwrap());
}
