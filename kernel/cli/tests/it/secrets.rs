//! Secrets are masked in results, and a mask never replaces one. Tokens are made at run time.

mod editing;
mod keys;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has};

const UNATTENDED: [&str; 4] = ["--approval", "allow", "--sandbox", "off"];

/// Letters and digits that depend on `seed` alone.
fn random(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn token(seed: u64) -> String {
    format!("ghp_{}", random(seed, 36))
}

fn private_key(seed: u64) -> String {
    let armor = |edge: &str| format!("-----{edge} PRIVATE {}-----\n", "KEY");
    let body: String = (0..6).map(|line| random(seed + line, 64) + "\n").collect();
    armor("BEGIN") + &body + &armor("END")
}

fn masks(text: &str) -> Vec<String> {
    let starts = text.match_indices("[masked-secret:");
    starts.map(|(at, _)| text[at..].split_inclusive(']').next().unwrap().into()).collect()
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({ "path": path }))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

/// Fails if `text` has any eight bytes of `secret` in a row.
#[track_caller]
fn assert_hides(text: &str, secret: &str) {
    let leak = (0..=secret.len() - 8).map(|at| &secret[at..at + 8]).find(|it| text.contains(it));
    assert_eq!(leak, None, "in {text:.2000}");
}

#[test]
fn each_value_has_one_mask_whatever_shows_it() {
    let project = Project::new();
    let (token, password) = (token(1), random(2, 12));
    let file = format!("GH={token}\nDB_PASSWORD={password}\nURL=redis://:{password}@db\nPORT=80\n");
    project.write(".env", file);
    let [page, hits, alone, failed] = project.call_tools([
        read(".env"),
        ("grep", json!({"pattern": "=", "path": ".env"})),
        bash("sed -n 2p .env | cut -d= -f2"),
        bash("cat .env; exit 3"),
    ]);
    let [first, second, third] = masks(&page).try_into().unwrap();
    assert!(first != second && second == third);
    assert_has(&page, &["4\tPORT=80", "stands for a value that is hidden from you"]);
    assert_eq!((masks(&hits), masks(&failed)), (masks(&page), masks(&page)));
    assert_eq!(alone, format!("{second}\n[exit status 0]"));
    let log = json!(project.events()).to_string();
    [&token, &password].into_iter().for_each(|secret| assert_hides(&log, secret));

    // Another home has another key, so a mask can't be looked up in a table.
    let other = Project::new();
    other.write(".env", project.read(".env"));
    assert_ne!(masks(&other.call_tools([read(".env")])[0]), masks(&page));
}

#[test]
fn no_page_or_excerpt_shows_a_part() {
    let project = Project::new();
    let (key, token) = (private_key(10), token(3));
    project.write("deploy.pem", &key);
    project.write("app.js", format!("{}{token} {}", " ".repeat(3980), "word ".repeat(900)));
    let results = project.call_tools([
        ("read_file", json!({"path": "deploy.pem", "offset": 3, "limit": 2})),
        ("grep", json!({"pattern": ".", "path": "deploy.pem"})),
        bash("tail -n 3 deploy.pem | cat -n"),
        read("app.js"),
        ("read_file", json!({"path": "app.js", "column": 4001})),
    ]);
    assert_eq!(results.each_ref().map(|result| masks(result).len()), [2, 6, 2, 1, 1]);
    for secret in key.lines().filter(|line| !line.contains('-')).chain([&*token]) {
        assert_hides(&results.concat(), secret);
    }
}

#[test]
fn the_environments_secrets_are_masked() {
    let (project, secret) = (Project::new(), random(4, 14));
    let (name, arguments) = bash("echo $DEPLOY_TOKEN $DEPLOY_REGION");
    let server = ModelServer::start([Reply::call(name, arguments), Reply::text("done")]);
    let mut command = project.harness(&server);
    command.env("DEPLOY_TOKEN", &secret).env("DEPLOY_REGION", "eu-central-1");
    command.args(UNATTENDED).arg("go").ran().expect(0);
    let result = &server.requests()[1].results()[0];
    assert_has(result, &["] eu-central-1"]);
    assert_hides(result, &secret);
}

#[test]
fn exempt_files_show_all_but_the_harnesss_keys() {
    let project = Project::new();
    project.configure("[plugins.policy-secrets.config]\nexempt = ['fixtures/**', '*.sample']");
    let (sample, real) = (token(5), token(6));
    project.write("fixtures/a.txt", format!("{sample} test-key\n"));
    project.write("deep/b.sample", &sample);
    project.write("real.txt", format!("fixtures/a.txt:1:{real}"));
    std::os::unix::fs::symlink("../real.txt", project.path("fixtures/link")).unwrap();
    let [fixture, named, link, hits] = project.call_tools([
        read("fixtures/a.txt"),
        read("deep/b.sample"),
        read("fixtures/link"),
        ("grep", json!({"pattern": "ghp_"})),
    ]);
    for shown in [&fixture, &hits] {
        assert_has(shown, &[&format!("{sample} [masked-secret:")]);
    }
    assert_has(&named, &[&sample]);
    assert_hides(&(link + &hits), &real);
}

#[test]
fn patterns_and_personal_data_are_options() {
    let project = Project::new();
    let text = "badge ACME-004217, card 4111 1111 1111 1111, 电话13800138000";
    project.write("people.txt", text);
    assert_has(&project.call_tools([read("people.txt")])[0], &[text]);
    project.configure(
        "[plugins.policy-secrets.config]\npersonal_data = true\npatterns = ['ACME-(\\d+)']",
    );
    let [page] = project.call_tools([read("people.txt")]);
    assert_has(&page, &["ACME-[masked-secret:", "card [masked-card:", "电话[masked-phone:"]);

    let server = ModelServer::start([]);
    for (setting, cause) in
        [("patterns = ['(']", "`patterns[0]`"), ("exempt = ['[']", "not a glob")]
    {
        project.configure(format!("[plugins.policy-secrets.config]\n{setting}"));
        project.run(&server, &["go"]).expect(2).says(&[cause, "policy-secrets"]);
    }
}
