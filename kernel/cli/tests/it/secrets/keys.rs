//! The harness's own keys reach the provider's header, and nothing else.

use std::path::Path;

use super::*;
use crate::support::Ran;

/// Both outputs, each request's body, and each file in the home but the config and the
/// checkpoints, which are copies of the workspace.
fn traces(project: &Project, server: &ModelServer, ran: &Ran) -> String {
    fn files(path: &Path) -> String {
        match path.read_dir() {
            Ok(_) if path.ends_with("checkpoints") => String::new(),
            Ok(entries) => entries.map(|entry| files(&entry.unwrap().path())).collect(),
            Err(_) if path.ends_with("config.toml") || !path.is_file() => String::new(),
            Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into(),
        }
    }
    let bodies: String = server.requests().iter().map(|request| request.body.to_string()).collect();
    [&*ran.stdout, &ran.stderr, &bodies, &files(&project.home)].concat()
}

#[test]
fn no_key_is_left_anywhere() {
    let project = Project::new();
    let keys = [1, 2, 3, 4, 5].map(|seed| random(seed, 32));
    let [fetched, header, fallback, unused, in_url] = &keys;
    project.write("key.txt", fetched);
    project.write("all.txt", keys.join(" "));
    project.configure(format!(
        "[plugins.llm.config]\napi_key_command = 'cat key.txt'\n\
         headers = {{ x-gateway-auth = 'Bearer {header}', x-team = 'search-quality' }}\n\
         fallbacks = [{{ model = 'b', api_key = '{fallback}', base_url = 'http://127.0.0.1:9/v1?key={in_url}' }}]"
    ));
    let calls = [
        bash("cat all.txt; echo ' search-quality' ${COPY:-unset}"),
        bash("for n in $(seq 3000); do cat all.txt; echo; done"),
        bash("printf '%990s' ''; cat all.txt; printf '%20000s' ''; cat all.txt; printf '%990s'"),
        read("all.txt"),
    ];
    let calls = calls.map(|(name, arguments)| Reply::call(name, arguments));
    let server = ModelServer::start(calls.into_iter().chain([Reply::text("done")]));
    let mut command = project.harness(&server);
    command
        .env("COPY", fetched)
        .env("GROQ_API_KEY", unused)
        .env("HARNESS_LOG", "trace")
        .args(UNATTENDED);
    command.args(["--json", "-a", "all.txt", &format!("is {fetched} my key?")]);
    let ran = command.ran().expect(0);

    let last = server.requests().pop().unwrap();
    assert_eq!(last.header("authorization"), Some(&*format!("Bearer {fetched}")));
    assert_has(&last.results().concat(), &["] search-quality unset", "is saved for read_file"]);
    assert_has(&ran.stdout, &["holds a provider's key"]);
    let traces = traces(&project, &server, &ran);
    assert_has(&traces, &["[masked-secret] [masked-secret]"]);
    keys.iter().for_each(|key| assert_hides(&traces, key));
    let log = project.logs().pop().unwrap();
    project.run_alone(&["sessions", "replay", log.to_str().unwrap()]).expect(0);
}

#[test]
fn a_provider_that_repeats_the_key_does_not_get_it_shown() {
    let key = format!("{}/{}", random(6, 20), random(7, 20));
    let echoes = [
        Reply::error(401, &format!("bad key {key}")),
        Reply::error(400, &format!("{}... is not valid", &key[..18])),
        Reply::status(500, &format!("{{\"seen\": \"{}\"}}", key.replace('/', "\\/"))),
        Reply::status(404, &format!("<title>{}</title>", key.replace('/', "%2F"))),
        Reply::raw(format!("event: error\ndata: {{\"message\": \"{key}\"}}\n\n")),
    ];
    for echo in echoes {
        let (project, server) = (Project::new(), ModelServer::start([echo]));
        let mut command = project.command();
        command.args(["-m", "m", "--base-url", &format!("{}/{key}/v1", server.origin()), "go"]);
        let ran = command.env("OPENAI_API_KEY", &key).env("HARNESS_LOG", "trace").ran().expect(1);
        assert_hides(&traces(&project, &server, &ran), &key);
        ran.says(&["***"]);
    }
}

#[test]
fn a_key_command_gets_only_the_keys_that_it_names() {
    let (project, server) = (Project::new(), ModelServer::start([Reply::text("done")]));
    let (named, other) = (random(8, 32), random(9, 32));
    project.configure("[plugins.llm.config]\napi_key_command = 'env > seen; echo $GROQ_API_KEY'");
    let mut command = project.harness(&server);
    command.env("GROQ_API_KEY", &named).env("MISTRAL_API_KEY", &other).arg("go").ran().expect(0);
    assert_eq!(server.requests()[0].header("authorization"), Some(&*format!("Bearer {named}")));
    assert_hides(&String::from_utf8(project.read("seen")).unwrap(), &other);
}
