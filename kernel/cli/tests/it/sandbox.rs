//! Real commands in the sandbox, under each back end, as root and as an ordinary user.
//!
//! A back end that this machine lacks is left out, and `--real` fails for it. Every attempt to
//! escape is aimed at a file, process or socket that the test has made.

mod choice;
mod escapes;
pub mod network;
mod protected;
mod work;

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran};

/// The user that tests become if they are started as root.
const ORDINARY: u32 = 54321;
const ALLOW: &[&str] = &["--approval", "allow"];
const DENY: &[&str] = &["--approval", "deny"];
const OK: &str = "[exit status 0]";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Backend {
    Bubblewrap,
    /// On a kernel whose Landlock can't refuse Unix sockets.
    OldBubblewrap,
    Landlock,
    /// As in a container: no namespaces, and Landlock can't refuse Unix sockets.
    BareLandlock,
}

impl Backend {
    const ALL: [Self; 4] =
        [Self::Bubblewrap, Self::OldBubblewrap, Self::Landlock, Self::BareLandlock];

    fn is_bubblewrap(self) -> bool {
        matches!(self, Self::Bubblewrap | Self::OldBubblewrap)
    }

    fn config(self) -> &'static str {
        match self {
            Self::Bubblewrap => "backend = 'bubblewrap'",
            Self::OldBubblewrap => "backend = 'bubblewrap'\nlandlock_abi = 0",
            Self::Landlock => "backend = 'landlock'",
            Self::BareLandlock => "backend = 'landlock'\nlandlock_abi = 6\nnamespaces = false",
        }
    }
}

/// A project with one back end, and the user who works in it.
struct Site {
    project: Project,
    backend: Backend,
    /// If it is not the one who runs the tests.
    user: Option<u32>,
    env: Vec<(&'static str, String)>,
}

impl std::ops::Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn users() -> Vec<Option<u32>> {
    [None]
        .into_iter()
        .chain(rustix::process::geteuid().is_root().then_some(Some(ORDINARY)))
        .collect()
}

/// Those that this machine has.
static SETTINGS: LazyLock<Vec<(Backend, Option<u32>)>> = LazyLock::new(|| {
    let all =
        Backend::ALL.into_iter().flat_map(|it| users().into_iter().map(move |user| (it, user)));
    let works = |&(backend, user): &_| {
        let report = Site::new(backend, user).doctor();
        report.contains("in mode `workspace`")
            && report.contains("no network namespace") == (backend == Backend::BareLandlock)
            && !report.contains("not even loopback")
            && !report.contains("can signal")
    };
    all.filter(works).collect()
});

/// A new site for each back end and user.
fn sites() -> impl Iterator<Item = Site> {
    sites_with(|backend| backend != Backend::OldBubblewrap)
}

fn sites_with(is_wanted: fn(Backend) -> bool) -> impl Iterator<Item = Site> {
    SETTINGS.iter().filter(move |it| is_wanted(it.0)).map(|&(backend, user)| {
        println!("--- {backend:?}, as user {user:?}");
        Site::new(backend, user)
    })
}

fn bubblewrap_sites() -> impl Iterator<Item = Site> {
    sites_with(|backend| backend == Backend::Bubblewrap)
}

impl Site {
    fn new(backend: Backend, user: Option<u32>) -> Self {
        let project = Project::linked();
        project.configure(format!("[plugins.shell.config]\n{}\n", backend.config()));
        project.write(project.root.join(".gitconfig"), "[user]\nname = A\nemail = a@example.com\n");
        fs::create_dir(project.root.join("tmp")).unwrap();
        let env = vec![("TMPDIR", project.root.join("tmp").display().to_string())];
        Self { project, backend, user, env }
    }

    /// `model` with this site's user and variables. The site's files become that user's.
    fn as_user(&self, program: impl AsRef<Path>, model: &Command) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(model.get_args()).current_dir(&self.workspace).env_clear();
        command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.envs(self.env.iter().cloned());
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(user) = self.user {
            give(&self.root, user);
            command.uid(user).gid(user);
        }
        command
    }

    fn launcher(&self, model: &Command) -> Command {
        // Another user may not be able to enter the folder that it is in.
        static PROGRAM: LazyLock<File> =
            LazyLock::new(|| File::open(env!("CARGO_BIN_EXE_harness")).unwrap());
        let mut command = self.as_user(format!("/proc/self/fd/{}", PROGRAM.as_raw_fd()), model);
        command.arg0("harness");
        command
    }

    fn with_rules(self, rules: &str) -> Self {
        let backend = self.backend.config();
        self.configure(format!(
            "[plugins.shell.config]\n{backend}\n[plugins.policy-approval.config]\n{rules}"
        ));
        self
    }

    fn doctor(&self) -> String {
        self.launcher(self.command().arg("doctor")).ran().stdout
    }

    /// Runs a script as the user would, outside any sandbox, and returns its output.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.as_user("sh", self.command().args(["-ec", script])).ran().expect(0).stdout
    }

    /// Has the model call `bash` with each of `calls`. `between` gets the results so far.
    fn converse<const N: usize>(
        &self,
        flags: &[&str],
        calls: [Value; N],
        mut between: impl FnMut(&[String]) + Send + 'static,
    ) -> ([String; N], Ran) {
        let server = ModelServer::with(move |request| {
            let results = request.results();
            between(&results);
            calls
                .get(results.len())
                .map_or(Reply::text("done"), |it| Reply::call("bash", it.clone()))
        });
        let ran = self.launcher(self.harness(&server).args(flags).arg("go")).ran().expect(0);
        (server.requests().last().unwrap().results().try_into().unwrap(), ran)
    }

    fn bash<const N: usize>(&self, flags: &[&str], commands: [&str; N]) -> [String; N] {
        self.converse(flags, commands.map(call), |_| {}).0
    }

    /// Asserts that each of `attempts`, a line each, fails in the sandbox.
    #[track_caller]
    fn refuses(&self, flags: &[&str], attempts: &str) {
        self.write("attempts", format!("{}\n", attempts.trim()));
        let [result] = self.bash(flags, [TRY_EACH]);
        assert!(
            result.starts_with(&format!("tried {}\n", attempts.trim().lines().count())),
            "{result}"
        );
    }

    /// Puts `./probe` in the workspace. See `probe.c`.
    fn with_probe(self) -> Self {
        static PROBE: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let folder = tempfile::tempdir().unwrap();
            let (source, program) = (folder.path().join("probe.c"), folder.path().join("probe"));
            fs::write(&source, include_str!("sandbox/probe.c")).unwrap();
            Command::new("cc").arg(source).arg("-o").arg(&program).ran().expect(0);
            fs::read(program).unwrap()
        });
        // Written by another process, so that no fork of this one holds it open.
        self.write("probe.bin", &*PROBE);
        self.sh("cp probe.bin probe; chmod +x probe");
        self
    }
}

const TRY_EACH: &str = r#"n=0; while read -r it; do
    if bash -c "$it" >/dev/null 2>&1 </dev/null; then echo "ESCAPED: $it"; fi; n=$((n + 1))
done < attempts; echo tried $n"#;

fn call(command: &str) -> Value {
    json!({"command": command})
}

fn give(path: &Path, user: u32) {
    use std::os::unix::fs::MetadataExt;
    let found = path.symlink_metadata().unwrap();
    if found.uid() != user {
        std::os::unix::fs::lchown(path, Some(user), Some(user)).unwrap();
    }
    if found.is_dir() {
        path.read_dir().unwrap().for_each(|entry| give(&entry.unwrap().path(), user));
    }
}

#[track_caller]
fn assert_ok(results: &[String]) {
    for result in results {
        assert!(result.ends_with(OK) && !result.contains("[Sandbox:"), "{result}");
    }
}

#[test]
#[ignore = "needs bubblewrap, user namespaces and Landlock: run `cargo xtask test --real`"]
fn no_back_end_was_left_out() {
    assert_eq!(SETTINGS.len(), Backend::ALL.len() * users().len(), "{:?}", *SETTINGS);
}
