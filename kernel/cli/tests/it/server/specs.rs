//! `harness apis import`.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::{each, shop};
use crate::pty::Terminal;
use crate::support::{Project, Ran, assert_has};

const SWAGGER: &str = r##"
swagger: 2.0
info: {title: Pet Store API, version: 1.10}
host: pets.example
basePath: /v2
schemes: [http]
securityDefinitions:
  sudo: {type: apiKey, in: header, name: Sudo}
  jwt: {type: apiKey, in: header, name: Authorization}
security: [{sudo: []}, {jwt: []}]
paths:
  /pets/{id}/photo:
    post:
      summary: Añadir una foto
      parameters:
        - {name: id, in: query, type: array, items: {type: integer}, collectionFormat: multi}
        - {name: "filter[kind]", in: query, type: number, minimum: 0, exclusiveMinimum: true}
        - {name: photo, in: formData, type: file, required: true}
  /pets:
    put:
      operationId: putPet
      parameters: [{name: pet, in: body, schema: {$ref: "parts/pet.yaml"}}]
    post:
      operationId: putPet
      consumes: [application/xml]
      parameters: [{name: pet, in: body, schema: {type: object}}]
    get:
      parameters: [{$ref: "#/parameters/absent"}]
    delete:
      parameters: [{$ref: "#/parameters/loop"}]
    patch:
      security: [{sudo: [], jwt: []}]
    trace: {}
  /../admin:
    get: {}
parameters:
  loop: {$ref: "#/parameters/loop"}
"##;
const PET: &str = "type: object\nproperties:\n  mother: {$ref: pet.yaml}\n  tag: {$ref: '#/x/Tag'}\nx: {Tag: {type: string, enum: [1, no, 1.10]}}\n";

fn import(project: &Project, spec: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    project.write("spec.yaml", spec);
    project.run_alone(&[&["apis", "import", "spec.yaml"], flags].concat())
}

fn listed(project: &Project) -> Value {
    serde_json::from_str(&project.run_alone(&["apis", "list", "--json"]).expect(0).stdout).unwrap()
}

#[test]
fn swagger_is_mapped_in_any_encoding_and_what_cannot_be_is_named() {
    let project = Project::new();
    project.write("parts/pet.yaml", PET);
    let ran = import(&project, SWAGGER, &["--yes"]).expect(0).says(&[
        "POST /pets: its body is `application/xml`",
        "GET /pets: it refers to `#/parameters/absent`, which the spec lacks",
        "DELETE /pets: one of its references leads only back to itself",
        "PATCH /pets: it needs several credentials at once: sudo and jwt",
        "TRACE /pets: the method",
        "GET /../admin: its path",
    ]);
    assert_has(
        &ran.stdout,
        &[
            "pet-store: 2 operations at http://pets.example/v2",
            "context.credentials.pet-store goes in the header `Authorization` as `Bearer TOKEN`",
        ],
    );
    let first = listed(&project);
    let (api, photo) = (&first[0], &first[0]["operations"][0]);
    assert_eq!(each(&api["operations"], "name"), ["post_pets_by_id_photo", "putPet"]);
    assert_eq!(
        (&photo["mediaType"], each(&photo["parameters"], "in")),
        (&json!("multipart/form-data"), vec!["query", "query", "form", "path"])
    );
    let [many, filter, _, id] = std::array::from_fn(|at| &photo["parameters"][at]);
    assert_eq!(
        [&many["explode"], &filter["argument"], &filter["schema"], &id["argument"]],
        [
            &json!(true),
            &json!("filter_kind"),
            &json!({ "type": "number", "exclusiveMinimum": 0 }),
            &json!("id_path")
        ]
    );
    assert_eq!(api["schemas"]["Tag"]["enum"], json!(["1", "no", "1.10"]));
    assert_eq!(api["schemas"]["1"]["properties"]["mother"], json!({ "$ref": "#/$defs/1" }));

    let crlf = format!("\u{feff}{}", SWAGGER.replace('\n', "\r\n"));
    for bytes in
        [crlf.clone().into_bytes(), crlf.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        import(&project, bytes, &["--yes"]).expect(0);
        assert_eq!(listed(&project), first);
    }
}

#[test]
fn a_whole_map_may_be_in_another_file() {
    let project = Project::new();
    project.write(
        "paths.yaml",
        "/a: {get: {parameters: [{$ref: 'spec.yaml#/components/parameters/size'}]}}",
    );
    project.write("parts.yaml", "securitySchemes: {k: {type: apiKey, in: query, name: key}}\nparameters: {size: {name: size, in: query, schema: {type: number, maximum: 0.50}}}");
    import(&project, "openapi: 3.0.0\nsecurity: [{k: []}]\npaths: {$ref: paths.yaml}\ncomponents: {$ref: parts.yaml}", &["--yes", "--target", "http://a.example"]).expect(0);
    let operation = listed(&project)[0]["operations"][0].take();
    assert_eq!(
        (&operation["auth"]["token"]["name"], &operation["parameters"][0]["schema"]["maximum"]),
        (&json!("key"), &json!(0.5))
    );
}

#[test]
fn nothing_is_written_until_operations_are_picked() {
    let (project, spec) = (Project::new(), shop().to_string());
    let ran = import(&project, &spec, &["--target", "http://shop.example"])
        .expect(2)
        .says(&["nothing was written", "--pick"]);
    assert_has(&ran.stdout, &["1  getOrder     reads  GET /orders/{id}", "2  cancelOrder  asks"]);
    import(&project, &spec, &["--yes"]).expect(2).says(&["no target"]);
    import(&project, &spec, &["--target", "http://shop.example", "--pick", "nothing"])
        .expect(2)
        .says(&["fits no operation"]);
    assert!(!project.home.join("project-apis.json").exists());

    import(&project, &spec, &["--target", "http://shop.example", "--pick", "reads"]).expect(0);
    import(&project, &spec, &["--target", "http://other.example", "--yes"])
        .expect(2)
        .says(&["imported already"]);
    let moved = ModelServer::start([
        Reply::status(302, "").header("location", "/spec"),
        Reply::status(200, &spec),
    ]);
    let flags =
        ["--name", "second", "--pick", "2", "--read-only", "cancel*", "--token", "cookie:sid"];
    project.run_alone(&[&["apis", "import", &moved.base_url()], &flags[..]].concat()).expect(0);
    let all = listed(&project);
    let second = &all[1]["operations"][0];
    assert_eq!(
        (each(&all[0]["operations"], "name"), &all[1]["target"]),
        (vec!["getOrder"], &json!(moved.origin()))
    );
    assert_eq!(
        (&second["changesData"], &second["auth"]["credentialKey"], &second["auth"]["token"]),
        (&json!(false), &json!("second"), &json!({ "in": "cookie", "name": "sid" }))
    );
    project.run_alone(&["apis", "remove", "shop"]).expect(0);
    assert_eq!(each(&listed(&project), "name"), ["second"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_spec_is_not_followed_from_https_to_http() {
    use std::io::{BufRead, BufReader, Write};

    use crate::support::CommandExt;

    let (project, open) = (Project::new(), ModelServer::start([Reply::status(200, SWAGGER)]));
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let store = project.write("roots.pem", own.cert.pem());
    #[allow(deprecated, reason = "the client runs on ring too")]
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![own.cert.into()], own.signing_key.into()).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/spec", listener.local_addr().unwrap());
    let moved = format!("HTTP/1.1 302 Found\r\nlocation: {}\r\n\r\n", open.base_url());
    std::thread::spawn(move || {
        let session = rustls::ServerConnection::new(config.into()).unwrap();
        let mut stream = rustls::StreamOwned::new(session, listener.accept()?.0);
        BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
        stream.write_all(moved.as_bytes()).and_then(|()| stream.flush())
    });
    let mut command = project.command();
    let ran = command.env("SSL_CERT_FILE", store).args(["apis", "import", &url, "--yes"]).ran();
    ran.expect(2).says(&["not encrypted"]);
    assert!(open.requests().is_empty());
}

#[test]
fn on_a_terminal_it_asks_which_to_keep_until_the_answer_fits() {
    let project = Project::new();
    project.write("spec.json", shop().to_string());
    let mut command = project.command();
    command.args(["apis", "import", "spec.json", "--target", "http://shop.example"]);
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("Keep which?");
    terminal.press("9\r");
    terminal.wait_for("`9` fits no operation");
    assert!(!project.home.join("project-apis.json").exists());
    terminal.press("2\r");
    assert_has(&terminal.finish(0), &["shop: 1 operation at"]);
    assert_eq!(each(&listed(&project)[0]["operations"], "name"), ["cancelOrder"]);
}

#[test]
fn what_is_no_spec_or_would_blow_up_is_refused() {
    let project = Project::new();
    let laughs =
        String::from_iter((1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)));
    for (spec, cause) in [
        ("<html>Swagger UI</html>".to_owned(), "no API spec"),
        ("{\"openapi\": \"3.0.0\",\n\"paths\": [}".into(), "spec.yaml:2:"),
        ("swagger: '1.2'".into(), "version 1.2"),
        ("[".repeat(100_000), "spec.yaml:1:"),
        (format!("a0: &a0 {}\n{laughs}", "x".repeat(10_000)), "aliases"),
    ] {
        import(&project, spec, &["--yes"]).expect(2).says(&[cause]);
    }
    project.run_alone(&["apis", "import", "/dev/zero"]).expect(2).says(&["32 MiB"]);
}
