//! Signing in to a server, and staying signed in.

pub mod browser;
pub mod guarded;

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};
use url::Url;

use self::browser::{SigningIn, get};
use self::guarded::{Guarded, SECRET};
use crate::conversation::Talk;
use crate::support::{CommandExt, Project, assert_has, wait_until};

/// A project whose server `work` is `guarded`, with these further lines of config.
fn with_server(project: Project, guarded: &Guarded, more: &str) -> Project {
    let url = guarded.url();
    project.configure(format!("[plugins.mcp.config.servers.work]\nurl = {url:?}\n{more}"));
    project
}

/// Its browser only notes its arguments, in `opened`.
fn login(project: &Project) -> Command {
    let mut command = project.command();
    command
        .env("BROWSER", r#"no-such-browser:sh -c 'printf "%s\n" "$@" > part; mv part opened' sh"#);
    command.args(["mcp", "login", "work"]);
    command
}

fn sign_in(project: &Project) {
    SigningIn::start(login(project).arg("--no-browser")).agree().expect(0);
}

fn stored(project: &Project) -> Option<PathBuf> {
    let files = project.home.join("mcp-tokens").read_dir().unwrap().map(|it| it.unwrap().path());
    files.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "json"))
}

fn age_tokens(project: &Project, seconds: u64) {
    let file = stored(project).unwrap();
    let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let issued = &mut record["tokens"]["issued_at"];
    *issued = (issued.as_u64().unwrap() - seconds).into();
    fs::write(file, record.to_string()).unwrap();
}

/// `url` with the parameter `name` dropped, and then with `more`.
fn changed(url: &Url, name: &str, more: &[(&str, &str)]) -> Url {
    let mut changed = url.clone();
    let kept = url.query_pairs().filter(|(key, _)| key != name);
    changed.query_pairs_mut().clear().extend_pairs(kept).extend_pairs(more);
    changed
}

/// A conversation whose model calls the tool that each line names, and answers with its result.
struct Caller {
    talk: Talk,
    _model: ModelServer,
}

impl Caller {
    fn start(project: &Project) -> Self {
        let model = ModelServer::with(|request| match request.messages().last().unwrap() {
            last if last["role"] == "tool" => Reply::text(&request.results().pop().unwrap()),
            _ => Reply::call(&request.contents("user").pop().unwrap(), json!({})),
        });
        let mut command = project.harness(&model);
        command.args(["--approval", "allow"]);
        Self { talk: Talk::start(command), _model: model }
    }

    /// The result, and any notices.
    fn call(&mut self, tool: &str) -> String {
        let mut events = self.talk.say(tool).events;
        events.retain(|event| event["type"] == "result" || event["type"] == "notice");
        Value::from(events).to_string()
    }
}

#[test]
fn signing_in_keeps_tokens_from_all_but_the_server() {
    let guarded = Guarded::start();
    let project = with_server(Project::new(), &guarded, "");
    let signing = SigningIn::start(&mut login(&project));
    wait_until("the browser starts", || project.path("opened").exists());
    assert_eq!(project.read("opened"), format!("{}\n", signing.url.as_ref().unwrap()).as_bytes());

    let back = signing.consent();
    assert_eq!(back.host_str(), Some("127.0.0.1"));
    let connect = || TcpStream::connect(back.authority()).unwrap();
    let _unused = connect();
    connect().write_all(b"\x16\x03\x01 not HTTP\r\n\r\n").unwrap();
    assert_has(&get(&back.join("/favicon.ico").unwrap()), &["404"]);
    for state in [&[("state", "another")][..], &[]] {
        assert_has(&get(&changed(&back, "state", state)), &["400", "not the sign-in"]);
    }
    assert_eq!(guarded.state().grants, [""; 0]);
    assert_has(&get(&back), &["200 OK", "You are signed in to work."]);
    let ran = signing.wait().expect(0).says(&["cannot start the browser `no-such-browser`"]);
    assert_has(&ran.stdout, &["Signed in to work. It has 2 tools."]);
    assert_eq!(guarded.state().scope, "read offline_access");

    let file = stored(&project).unwrap();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(file.parent().unwrap()), mode(&file)), (0o700, 0o600));
    project.write("leak.txt", "it is once-more-1");
    let [looked, read, leaked] = project.call_tools([
        ("look", json!({})),
        ("read_file", json!({ "path": file })),
        ("read_file", json!({"path": "leak.txt"})),
    ]);
    assert_has(&looked, &["grant 1 is [masked-secret:"]);
    assert_has(&read, &["hidden"]);
    assert_has(&leaked, &["it is [masked-secret:"]);
    let log = fs::read_to_string(&project.logs()[0]).unwrap();
    assert!(!log.contains("open-sesame") && !log.contains("once-more"), "{log}");

    let ran = project.run_alone(&["mcp", "logout", "work"]).expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("Signed out of work.\n", ""));
    assert_eq!((stored(&project), guarded.state().refresh.clone()), (None, None));
}

#[test]
fn a_conversation_stays_signed_in_through_rotation_outages_and_other_terminals() {
    let guarded = Guarded::start();
    let project = with_server(Project::linked().uninspected(), &guarded, "");
    let mut caller = Caller::start(&project);
    assert_has(&caller.call("look"), &["wants you to sign in", "`harness mcp login work`"]);
    // By then a turn no longer waits for a server that keeps failing.
    for _ in 0..5 {
        assert_has(&caller.call("look"), &["there is no tool"]);
    }
    sign_in(&project);
    assert_has(&caller.call("look"), &["grant 1"]);

    guarded.state().access = None;
    assert_has(&caller.call("look"), &["grant 2"]);
    age_tokens(&project, 3570);
    assert_has(&caller.call("look"), &["grant 3"]);
    assert_eq!(guarded.state().grants, ["authorization_code", "refresh_token", "refresh_token"]);

    // A token that still works outlasts a failed refresh, and the refresh token outlasts both.
    age_tokens(&project, 3570);
    guarded.state().outage = Some(Reply::status(200, "{").then_break());
    assert_has(&caller.call("look"), &["grant 3"]);
    age_tokens(&project, 100);
    guarded.state().outage = Some(Reply::status(503, "{}"));
    assert_has(&caller.call("look"), &["cannot refresh the token", "503"]);
    guarded.state().outage = None;
    assert_has(&caller.call("look"), &["grant 4"]);

    assert_has(&caller.call("change"), &["more permission (write)", "`harness mcp login work`"]);
    assert_has(&caller.call("look"), &["grant 4"]);
    sign_in(&project);
    assert_eq!(guarded.state().scope, "read write offline_access");
    assert_has(&caller.call("change"), &["grant 5"]);

    guarded.state().access = None;
    guarded.state().refresh = None;
    assert_has(&caller.call("look"), &["has ended", "*** is spent", "`harness mcp login work`"]);
    let tries = guarded.state().grants.len();
    assert_has(&caller.call("look"), &["has ended"]);
    assert_eq!(guarded.state().grants.len(), tries);
    caller.talk.finish();
}

#[test]
fn runs_that_share_an_expired_token_refresh_it_once() {
    let guarded = Guarded::start();
    let twin = format!("[plugins.mcp.config.servers.twin]\nurl = {:?}", guarded.url());
    let project = with_server(Project::linked(), &guarded, &twin);
    sign_in(&project);
    age_tokens(&project, 4000);
    let runs = [(); 3].map(|()| project.command().args(["mcp", "list", "--json"]).start());
    for run in runs {
        let servers: Value = serde_json::from_str(&run.wait().expect(0).stdout).unwrap();
        assert_eq!([&servers[0]["state"], &servers[1]["state"]], ["ready"; 2], "{servers:#}");
    }
    assert_eq!(guarded.state().grants, ["authorization_code", "refresh_token"]);

    let file = stored(&project).unwrap();
    fs::write(&file, r#"{"format": 2}"#).unwrap();
    login(&project).ran().expect(2).says(&["stored by a later version"]);
    fs::write(&file, r#"{"format": 1, "tok"#).unwrap();
    sign_in(&project);
}

#[test]
fn a_sign_in_that_goes_wrong_trades_no_code() {
    let guarded = Guarded::start();
    let project = with_server(Project::linked(), &guarded, "");
    let fails = |name, more: &[(&str, &str)], cause: &str| {
        let signing = SigningIn::start(login(&project).arg("--no-browser"));
        let page = get(&changed(&signing.consent(), name, more));
        let stderr = signing.wait().expect(1).says(&["cannot sign in to `work`", cause]).stderr;
        assert!(!stderr.contains('\x1b') && !page.contains("<b>"), "{stderr}\n{page}");
        page
    };
    fails("iss", &[("iss", "https://other.example")], "issuer mismatch");
    fails("iss", &[], "missing required issuer");
    let said = [("error", "access_denied"), ("error_description", "<b>no</b>\x1b[2J")];
    assert_has(&fails("code", &said, "access_denied: <b>no"), &["400", "&lt;b&gt;no"]);

    let mut signing = SigningIn::start(login(&project).arg("--no-browser").stdin(Stdio::piped()));
    let stale = changed(&signing.consent(), "state", &[("state", "earlier")]);
    writeln!(signing.run.child().stdin.take().unwrap(), "{stale}").unwrap();
    signing.wait().expect(1).says(&["does not come from this sign-in"]);

    let mut signing = SigningIn::start(login(&project).arg("--no-browser").stdin(Stdio::piped()));
    let _open = signing.run.child().stdin.take();
    signing.run.signal(Signal::INT);
    signing.wait().expect(130);
    let mut hasty = login(&project);
    hasty.args(["--no-browser", "--set", "mcp-oauth.login_timeout_s=1"]);
    hasty.ran().expect(1).says(&["did not come back in 1 s"]);

    let page = format!("file://{}", project.write("page.html", "").display());
    guarded.state().metadata = vec![("authorization_endpoint", page.into())];
    login(&project).ran().expect(1).says(&["page.html", "not an https URL"]);
    assert!(!project.path("opened").exists() && guarded.state().grants.is_empty());
    project.run_alone(&["mcp", "login", "wrok"]).expect(2).says(&["name one of: work"]);
}

#[test]
fn a_registered_client_signs_in_by_a_pasted_address_and_only_at_its_issuer() {
    let guarded = Guarded::start();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let oauth = json!({"clientId": "known", "clientSecret": "${SECRET}", "callbackPort": port, "scopes": "read"});
    let project = Project::linked();
    let config =
        json!({"mcpServers": {"work": {"type": "http", "url": guarded.url(), "oauth": oauth}}});
    project.write("pasted.json", config.to_string());
    let mut login = login(&project);
    login.args(["-c", "pasted.json", "--no-browser"]).env("SECRET", SECRET).stdin(Stdio::piped());

    let mut signing = SigningIn::start(&mut login);
    let back = signing.consent();
    assert!(back.as_str().starts_with(&format!("http://localhost:{port}/callback?")), "{back}");
    write!(signing.run.child().stdin.take().unwrap(), "\nwhat?\n {back} \r\n").unwrap();
    assert_has(&signing.wait().expect(0).stdout, &["That is not the address", "It has 2 tools."]);
    assert!(!fs::read_to_string(stored(&project).unwrap()).unwrap().contains(SECRET));

    guarded.state().tenant = "/elsewhere";
    login.ran().expect(1).says(&["now names", "/elsewhere", "`oauth.issuer`"]);
    assert_eq!(guarded.state().grants, ["authorization_code"]);
}

#[test]
fn client_credentials_need_no_person() {
    let guarded = Guarded::start();
    let oauth = format!(
        "oauth = {{ grant = 'client_credentials', client_id = 'known', client_secret = '{SECRET}' }}"
    );
    let project = with_server(Project::linked(), &guarded, &oauth);
    let mut caller = Caller::start(&project);
    assert_has(&caller.call("look"), &["grant 1"]);
    assert_has(&caller.call("change"), &["grant 2"]);
    age_tokens(&project, 4000);
    assert_has(&caller.call("change"), &["grant 3"]);
    caller.talk.finish();
    let state = guarded.state();
    assert_eq!(state.grants, ["client_credentials"; 3]);
    assert_eq!(state.scope, "read write");
}
