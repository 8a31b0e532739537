//! `web_fetch` and `web_search`, against servers on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has};

/// Gives a raw response for each path, and notes the heads of the requests.
struct Site {
    address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new<const N: usize>(pages: [(&'static str, Vec<u8>); N]) -> Self {
        let (listener, pages) = (TcpListener::bind("127.0.0.1:0").unwrap(), HashMap::from(pages));
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let heads = site.heads.clone();
        std::thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let path = head.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
                heads.lock().unwrap().push(head);
                let _ = stream.write_all(&pages[&*path]);
                if path.starts_with("/stall") {
                    stalled.push(stream);
                }
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn fetch(&self, path: &str) -> (&'static str, Value) {
        ("web_fetch", json!({ "url": self.url(path) }))
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn answer(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

fn typed(kind: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    answer(200, &format!("content-type: {kind}"), body)
}

fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    typed("text/html", body)
}

fn redirect(to: &str) -> Vec<u8> {
    answer(302, &format!("location: {to}\r\nset-cookie: id=1"), "")
}

fn configured(toml: &str) -> Project {
    let project = Project::new();
    project.configure(toml);
    project
}

fn open_to_loopback(more: &str) -> Project {
    configured(&format!("[plugins.tool-web.config]\nallow_private = ['127.0.0.1']\n{more}"))
}

fn markdown(page: &str) -> String {
    let site = Site::new([("/docs/page", html(page))]);
    let [text] = open_to_loopback("").call_tools([site.fetch("/docs/page")]);
    text.replace(&site.address, "site")
}

/// Makes the calls in one step, with no approval but from the rules.
fn unattended(project: &Project, calls: Vec<(&str, Value)>) -> Vec<String> {
    let model = ModelServer::start([Reply::calls(calls), Reply::text("done")]);
    project.run(&model, &["go"]).expect(0);
    model.requests()[1].results()
}

#[test]
fn a_page_becomes_markdown_without_its_chrome() {
    let page = r##"<!doctype html><title>Guide &amp; more</title><style>p { x: "<p>css" }</style>
        <script>document.write("<p>js")</script><header><a href=/>Home</a></header><div>Advert</div>
        <main><nav><ul><li>Menu</ul></nav><header><h1>Install<a class=headerlink href=#i>¶</a></h1></header>
        <p>Read <a href="../faq?a=1&amp;b=2">the <b>FAQ</b></a>, <a href="javascript:x()">not</a> 10<sup>2</sup>.
        <p hidden>Hidden<p style="DISPLAY: none">Unseen<p><img src=a.png alt=Chart><img src=pixel.gif>
        <a href=/icon><svg><title>Icon</title></svg></a><button>Copy</button>
        <ul><li>One<li>Two<ol start=3><li><code>a_b</code></ol></ul>
        <pre><code class="language-rust"><span>let</span> a: Vec&lt;u8>;<br>  *b</code></pre><pre>
plain</pre>
        <table><tr><th>Key<th colspan=2>Value<tr><th rowspan=2>a|b<td>1<td>2<tr><td>3<td>4</table>
        <noscript><p>For readers</p></noscript></main><footer>Legal</footer>"##;
    let expected = "Title: Guide & more\n\n# Install\n\n\
        Read [the **FAQ**](http://site/faq?a=1&b=2), not 10^2.\n\n![Chart](http://site/docs/a.png)\n\n\
        - One\n- Two\n  3. `a_b`\n\n```rust\nlet a: Vec<u8>;\n  *b\n```\n\n```\nplain\n```\n\n\
        | Key | Value |  |\n| --- | --- | --- |\n| a\\|b | 1 | 2 |\n|  | 3 | 4 |\n\nFor readers";
    assert_eq!(markdown(page), expected);
}

#[test]
fn formulas_marks_and_numbers_keep_their_meaning() {
    for (page, expected) in [
        ("<math><mfrac><mn>1</mn><msqrt><mn>2</mn></msqrt></mfrac></math> mg", "(1)/(√(2)) mg"),
        ("<math><msup><mn>10</mn><mn>3</mn></msup></math>", "10^(3)"),
        (
            "2<sup>n-1</sup>, 2<sup>n</sup>-1, 101<sub>2</sub>, H<sub>2</sub>O",
            "2^(n-1), 2^n-1, 101\\_2, H2O",
        ),
        ("<ul><li><input type=checkbox checked>a<li><input type=checkbox>b</ul>", "- ☑ a\n- ☐ b"),
        ("<ol><li value=5>five<li>six<li value=9>nine</ol>", "5. five\n6. six\n\n9. nine"),
        (
            "<table><tr><th>Plan<th>Free<th>Pro<tr><td>SSO<td aria-hidden=true>x<td><svg aria-label=Yes></svg></table>",
            "| Plan | Free | Pro |\n| --- | --- | --- |\n| SSO |  | Yes |",
        ),
    ] {
        assert_eq!(markdown(page), expected);
    }
}

#[test]
fn odd_pages_keep_their_text() {
    let headings =
        "<h2><button>Question</button></h2><h2><a href=#a>§</a>Vec<button>Copy</button></h2>";
    assert_eq!(markdown(headings), "## Question\n\n## Vec");
    assert_eq!(
        markdown("<base href=/v2/><a href=x>Only a link</a>"),
        "[Only a link](http://site/v2/x)"
    );
    assert_eq!(markdown("<div hidden>Shown by a script</div>"), "Shown by a script");
    assert_eq!(
        markdown("<table><tr><td>Side<td><h1>Layout</h1>Text</table>"),
        "Side\n\n# Layout\n\nText"
    );
    assert_has(
        &markdown("<title>App</title><script>run()</script>"),
        &["App", "Scripts are not run"],
    );
}

#[test]
fn deep_and_wide_markup_is_read() {
    for unit in ["<div>", "<b><i>", "<ul><li>", "<table><tr><td>", "<blockquote>", "<a href=x><p>"]
    {
        let text = markdown(&format!("{}<script>no</script>deep text", unit.repeat(20_000)));
        assert!(text.contains("deep text") && !text.contains("no"), "{unit}: {text}");
    }
    let site = Site::new([("/", html("<blockquote>".repeat(9) + &"<p>x".repeat(40_000)))]);
    let rest = ("web_fetch", json!({ "url": site.url("/"), "offset": 1_160_000 }));
    assert_has(&open_to_loopback("").call_tools([rest])[0], &["not read: it is too long"]);
    let attributes: String = (0..50_000).map(|number| format!(" a{number}")).collect();
    assert_eq!(markdown(&format!("<p{attributes}>wide")), "wide");
}

#[test]
fn any_charset_is_read() {
    let utf16: Vec<u8> = "\u{feff}<p>héllo".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let site = Site::new([
        ("/header", typed("text/html; Charset=\"GBK\"", b"<meta charset=utf-8>\xd6\xd0\xce\xc4")),
        ("/bom", typed("text/html; charset=latin1", utf16)),
        ("/meta", html(b"<meta charset='koi8-r'>\xc4\xc1")),
        (
            "/equiv",
            html(b"<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=sjis'>\x93\xfa"),
        ),
        ("/guess", typed("text/plain", b"un caf\xe9")),
        ("/untyped", answer(200, "x: y", "<!DOCTYPE html><p>é")),
    ]);
    let calls =
        ["/header", "/bom", "/meta", "/equiv", "/guess", "/untyped"].map(|it| site.fetch(it));
    assert_eq!(
        open_to_loopback("").call_tools(calls),
        ["中文", "héllo", "да", "日", "un café", "é"]
    );
}

#[test]
fn other_content_is_passed_on_or_named() {
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(20, 10).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let site = Site::new([
        ("/json", typed("application/json", r#"{"a_b": "<p>"}"#)),
        ("/source", typed("text/plain", "<html><b>x</b>")),
        ("/image", typed("application/octet-stream", png.into_inner())),
        ("/stall.zip", typed("application/zip", [0; 100_000])),
        ("/gone", answer(404, "content-type: text/html", "<h1>No such page</h1>")),
    ]);
    let project = open_to_loopback("timeout_s = 600");
    let [json, source, zip, gone, image] = project
        .call_tools(["/json", "/source", "/stall.zip", "/gone", "/image"].map(|it| site.fetch(it)));
    assert_eq!([json, source], [r#"{"a_b": "<p>"}"#, "<html><b>x</b>"]);
    assert_has(&image, &["a PNG image of 20 by 10 pixels"]);
    assert_has(&zip, &["binary data (application/zip)"]);
    assert_has(&gone, &["status 404", "# No such page"]);
}

#[test]
fn compressed_bodies_are_inflated_up_to_the_limit() {
    macro_rules! packed {
        ($encoder:ident, $coding:literal, $text:expr) => {{
            let mut encoder = $encoder::new(Vec::new(), Compression::fast());
            encoder.write_all($text.as_bytes()).unwrap();
            answer(200, concat!("content-encoding: ", $coding), encoder.finish().unwrap())
        }};
    }
    let site = Site::new([
        ("/gzip", packed!(GzEncoder, "gzip", "one")),
        ("/zlib", packed!(ZlibEncoder, "deflate", "two")),
        ("/raw", packed!(DeflateEncoder, "deflate", "three")),
        ("/bomb", packed!(GzEncoder, "gzip", "a".repeat(500_000))),
        ("/stall", typed("text/plain", "a".repeat(500_000))),
    ]);
    let [gzip, zlib, raw, bomb, endless] = open_to_loopback("max_bytes = 9000")
        .call_tools(["/gzip", "/zlib", "/raw", "/bomb", "/stall"].map(|it| site.fetch(it)));
    assert_eq!([gzip, zlib, raw], ["one", "two", "three"]);
    let cut = "a".repeat(9000) + "\n[The rest was not read: it has more than 9000 bytes.]";
    assert_eq!([bomb, endless], [&*cut; 2]);
}

#[test]
fn a_server_that_stalls_is_given_up_on() {
    let site = Site::new([("/stall", Vec::new())]);
    let [silent] = open_to_loopback("timeout_s = 1").call_tools([site.fetch("/stall")]);
    assert_has(&silent, &["took more than 1 s"]);
}

#[test]
fn a_long_page_comes_in_parts_from_one_download() {
    let site = Site::new([("/", typed("text/plain", "ééé one\nééé two\nend"))]);
    let from = |offset: usize| ("web_fetch", json!({ "url": site.url("/"), "offset": offset }));
    let [first, second, beyond] =
        open_to_loopback("max_result_bytes = 16").call_tools([0, 11, 99].map(from));
    assert_eq!(first, "ééé one\n\n[11 of 25 bytes. For more, use offset=11.]");
    assert_eq!(second, "ééé two\nend");
    assert_has(&beyond, &["only 25 bytes"]);
    assert_eq!(site.heads().len(), 1);
}

#[test]
fn private_addresses_and_bad_urls_are_refused_before_anyone_is_asked() {
    let site = Site::new([("/", html("private"))]);
    let port = site.address.rsplit(':').next().unwrap();
    let cases = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
        .map(|host| (format!("http://{host}:{port}/"), "`tool-web.allow_private`"))
        .into_iter()
        .chain([
            (format!("http://me:pw@{}/", site.address), "no credentials are sent"),
            (format!("ftp://{}/", site.address), "neither http nor https"),
            (site.url(&"/a".repeat(5000)), "more than 8192 bytes"),
        ]);
    let (calls, expected): (Vec<_>, Vec<_>) =
        cases.map(|(url, words)| (("web_fetch", json!({ "url": url })), words)).unzip();
    for (result, words) in unattended(&Project::new(), calls).iter().zip(expected) {
        assert_has(result, &[words]);
    }
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn a_fetch_needs_approval() {
    let site = Site::new([("/", html("the page"))]);
    assert_has(&unattended(&open_to_loopback(""), vec![site.fetch("/")])[0], &["approv"]);
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn every_redirect_is_checked_and_carries_no_cookie() {
    let (private, other) = (Site::new([("/", html("private"))]), Site::new([("/", html("other"))]));
    let site = Site::new([
        ("/near", redirect("page#top")),
        ("/page", html("here")),
        ("/far", redirect(&other.url("/"))),
        ("/private", redirect(&private.url("/"))),
        ("/loop", redirect("/loop")),
    ]);
    let open = [&site.address, &other.address];
    let project = configured(&format!("[plugins.tool-web.config]\nallow_private = {open:?}"));
    let [near, far, refused, endless] =
        project.call_tools(["/near", "/far", "/private", "/loop"].map(|it| site.fetch(it)));
    assert_eq!(near, format!("[Redirected to {}]\nhere", site.url("/page")));
    assert_eq!(far, format!("[Redirected to {}]\nother", other.url("/")));
    assert_has(&refused, &["redirects to", "127.0.0.1 is a loopback address"]);
    assert_has(&endless, &["more than 10 redirects"]);
    assert_eq!(private.heads(), [""; 0]);
    let sent = [site.heads(), other.heads()].concat().join("\n");
    assert!(
        !["cookie", "referer", "authorization"].iter().any(|name| sent.contains(name)),
        "{sent}"
    );
}

#[test]
fn a_proxy_gets_only_what_passes() {
    let target = Site::new([]);
    let by_name = target.url("/").replace("127.0.0.1", "localhost");
    let calls = [target.fetch("/"), ("web_fetch", json!({ "url": by_name }))];
    let mut replies = [Reply::calls(calls), Reply::text("done")].into_iter();
    // It stands for the model too, whose requests also go through the proxy.
    let proxy = ModelServer::with(move |request| match &*request.method {
        "GET" => Reply::status(200, "through the proxy"),
        _ => replies.next().unwrap(),
    });
    let project = open_to_loopback("");
    let mut command = project.harness(&proxy);
    command.env("HTTP_PROXY", proxy.origin()).args(["--approval", "allow", "go"]).ran().expect(0);
    let results = proxy.requests()[2].results();
    assert_eq!(results[0], "through the proxy");
    // The proxy might pick ::1, which is not listed.
    assert_has(&results[1], &["localhost leads to a loopback address"]);
    assert_eq!((proxy.requests().len(), target.heads().len()), (3, 0));
}

#[test]
fn a_bad_entry_is_a_config_error() {
    let project = configured("[plugins.tool-web.config]\nallow_private = ['http://wiki']");
    let ran = project.run(&ModelServer::start([]), &["go"]).expect(2);
    ran.says(&["`tool-web.allow_private`", "\"http://wiki\" is not"]);
}

fn searxng(site: &Site, path: &str) -> Project {
    let url = site.url(path);
    configured(&format!("[plugins.web-search]\nuse = 'search-searxng'\nconfig.url = '{url}'"))
}

fn search(query: &str) -> (&'static str, Value) {
    ("web_search", json!({ "query": query, "limit": 2 }))
}

#[test]
fn search_is_offered_only_with_an_engine() {
    let offered = |project: Project, profile: &str| {
        let model = ModelServer::start([Reply::text("done")]);
        project.run(&model, &["--profile", profile, "go"]).expect(0);
        model.requests()[0]
            .tool_names()
            .into_iter()
            .filter(|it| it.starts_with("web_"))
            .collect::<Vec<_>>()
    };
    let explained = Project::new().run_alone(&["tools", "explain", "web_search"]).expect(0).stdout;
    assert_has(&explained, &["no search engine is set up", "[plugins.web-search]"]);
    let site = Site::new([]);
    assert_eq!(offered(Project::new(), "coding"), ["web_fetch"]);
    assert_eq!(
        offered(configured("[plugins.web-search]\nuse = 'search-brave'"), "chat"),
        ["web_fetch"]
    );
    assert_eq!(offered(searxng(&site, ""), "chat"), ["web_fetch", "web_search"]);
    assert_eq!(offered(searxng(&site, ""), "minimal"), [""; 0]);
}

#[test]
fn searxng_is_searched_and_the_query_stays_text() {
    let results = json!({ "results": [
        { "url": "https://a.example/", "title": "A", "content": "one\n2. two", "publishedDate": null },
        { "title": "No address" },
        { "url": "https://b.example/", "title": "B", "publishedDate": "2024-05-01" },
        { "url": "https://c.example/", "title": "C" },
    ]});
    let down = json!({ "results": [], "unresponsive_engines": [["a", "timeout"]] });
    let site = Site::new([
        ("/team/search", typed("application/json", results.to_string())),
        ("/down/search", typed("application/json", down.to_string())),
        ("/search", answer(403, "x: y", "Forbidden")),
    ]);
    let found = unattended(&searxng(&site, "/team/"), vec![search("c++ &format=x#é !!g")]);
    assert_eq!(
        found,
        ["1. A\nhttps://a.example/\none 2. two\n\n2. B (2024-05-01)\nhttps://b.example/"]
    );
    assert_has(&site.heads()[0], &["?q=c%2B%2B+%26format%3Dx%23%C3%A9+%22%21%21g%22&format=json "]);
    assert_has(&searxng(&site, "/search").call_tools([search("x")])[0], &["`search.formats`"]);
    assert_has(&searxng(&site, "/down").call_tools([search("x")])[0], &["1 of its engines failed"]);
}

#[test]
fn brave_is_searched_and_its_key_stays_secret() {
    const KEY: &str = "brave-key-0123456789";
    let hit = json!({ "url": "https://a.example/", "title": "Vec<T>", "description": "It&#x27;s &lt;b&gt;" });
    let found = json!({ "type": "search", "web": { "results": [hit] } });
    let refused = json!({ "error": { "code": "SUBSCRIPTION_TOKEN_INVALID", "detail": format!("Bad {KEY}") } });
    let site = Site::new([
        ("/found/web/search", typed("application/json", found.to_string())),
        ("/none/web/search", typed("application/json", r#"{"type": "search"}"#)),
        ("/refused/web/search", answer(422, "x: y", refused.to_string())),
    ]);
    let [found, none, refused] = ["/found", "/none", "/refused"].map(|path| {
        let config = format!("config = {{ api_key = '{KEY}', base_url = '{}' }}", site.url(path));
        let project = configured(&format!("[plugins.web-search]\nuse = 'search-brave'\n{config}"));
        let [result] = project.call_tools([search("a&count=1")]);
        let shown = project.run_alone(&["config", "show"]).expect(0).stdout;
        assert!(!format!("{shown}{:?}", project.events()).contains(KEY));
        result
    });
    assert_eq!([found, none], ["1. Vec<T>\nhttps://a.example/\nIt's <b>", "No results."]);
    assert_has(&refused, &["status 422: Bad …", "check `web-search.api_key`"]);
    assert_has(
        &site.heads()[0],
        &["?q=a%26count%3D1&count=2&", &format!("x-subscription-token: {KEY}")],
    );
}

#[test]
fn a_rule_for_one_server_does_not_cover_its_redirect_to_another() {
    let other = Site::new([("/", html("other"))]);
    let site = Site::new([
        ("/far", redirect(&other.url("/"))),
        ("/near", redirect("/")),
        ("/", html("here")),
    ]);
    let allowing = |rules: &[String]| {
        let project =
            open_to_loopback(&format!("[plugins.policy-approval.config]\nallow = {rules:?}"));
        unattended(&project, vec![site.fetch("/near"), site.fetch("/far")])
    };
    let rules = [format!("web_fetch({}*)", site.url("/")), format!("network({})", other.address)];
    let results = allowing(&rules[..1]);
    assert!(results[0].ends_with("\nhere"), "{results:?}");
    assert_has(&results[1], &["redirects to", "approv"]);
    assert_eq!(other.heads(), [""; 0]);
    assert!(allowing(&rules)[1].ends_with("\nother"));
}

#[test]
fn a_deny_rule_holds_at_a_redirect() {
    let other = Site::new([("/", html("other"))]);
    let site = Site::new([("/", redirect(&other.url("/").replace("127.0.0.1", "0x7f.1")))]);
    let deny = format!("[plugins.policy-approval.config]\ndeny = ['network({})']", other.address);
    assert_has(
        &open_to_loopback(&deny).call_tools([site.fetch("/")])[0],
        &["redirects to", "network("],
    );
    assert_eq!(other.heads(), [""; 0]);
}

#[test]
fn a_deny_rule_holds_at_a_redirect_within_one_server() {
    let site = Site::new([("/", redirect("/admin/users")), ("/admin/users", html("names"))]);
    let deny =
        format!("[plugins.policy-approval.config]\ndeny = ['web_fetch({}*)']", site.url("/admin/"));
    assert_has(
        &open_to_loopback(&deny).call_tools([site.fetch("/")])[0],
        &["redirects to", "web_fetch("],
    );
    assert_eq!(site.heads().len(), 1);
}
