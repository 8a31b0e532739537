//! What `knowledge add` reads, and what it skips.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use super::{each, printed, run};
use crate::support::Project;

const PDF: &[u8] = include_bytes!("files/handbook.pdf");
const DOCX: &[u8] = include_bytes!("files/handbook.docx");

/// The file's name, the heading, the page or line, and the text.
fn best(project: &Project, query: &str) -> Value {
    let hit = &printed(project, &format!("knowledge search {query}"))[0];
    let place = if hit["page"].is_null() { &hit["line"] } else { &hit["page"] };
    json!([hit["source"].as_str().unwrap().rsplit('/').next(), hit["heading"], place, hit["text"]])
}

#[test]
fn each_format_gives_whole_paragraphs_under_their_headings() {
    const TRAVEL: &str = "Travel\n\nBook every flight through the office, at least two weeks ahead. Anyone who travels for more \
        than six hours may choose business class, and a café breakfast is paid for R&D staff.";
    let project = Project::new();
    project.write("a/handbook.pdf", PDF);
    project.write("a/chinese.pdf", include_bytes!("files/chinese.pdf"));
    project.write("b/HANDBOOK.DOCX", DOCX);
    project.write("a/page.html", "<title>T</title><nav>menu</nav><h1>Parking</h1><script>parking()</script><p>Cars &amp; <a href=b.html>bikes</a> go below.");
    project.write("a/prices.csv", "Price list\r\n\r\nItem;Price\r\nWalnut;\"1,50\"\r\n");
    project.write("a/notes.rst", "Garden\n======\n\nRoses\n-----\nPrune in March.\n");
    project.write("a/stock.csv", "Exported,2024-01-01\n,bin,count\nPecan,B2,7\n");
    project.write("a/bare.csv", "Ann,Berlin,42\nBob,Paris,37\n");
    project.write("a/months.csv", "region,2024-01,2024-02\nNorth,open,closed\n");
    project.write("a/sizes.csv", "product,10,20\nrivet,n/a,n/a\nwasher,5,4\n");
    project.write("a/fee.html", "<p>The deposit is <del>not </del>refundable, less <s>25</s>10.");
    project.write("a/api.md", "# GET /users/{id} {#get}\n\nSee[^1].\n\n[^1]: narwhal\n");
    project.write("a/aside.html", "<header><h1>Lifts</h1></header><main><p>Take the stairs if you can.</main><aside>Ask the porter.</aside>");
    project.write(
        "a/long.md",
        format!("| Part | Cost |\n|--|--|\n{}| cog | 2 |", "| bolt | 1 |\n".repeat(108)),
    );
    assert_eq!(run(&project, "knowledge add a a").expect(0).stderr, "");
    run(&project, "knowledge add b b").expect(0);
    for (query, expected) in [
        ("a flight", json!(["handbook.pdf", "Staff handbook > Travel", 2, TRAVEL])),
        ("b flight", json!(["HANDBOOK.DOCX", "Staff handbook > Travel", null, TRAVEL])),
        (
            "b laptop",
            json!([
                "HANDBOOK.DOCX",
                "Staff handbook > Equipment",
                null,
                "Equipment\n\n| Item | Years\n| Laptop | 3"
            ]),
        ),
        (
            "a 退款",
            json!(["chinese.pdf", null, 1, "顾客可以在七天之内申请退款，运费由本公司承担。"]),
        ),
        (
            "a pecan",
            json!([
                "stock.csv",
                null,
                1,
                "Exported, 2024-01-01\n\n, bin, count\n\nPecan; bin: B2; count: 7"
            ]),
        ),
        (
            "a north",
            json!([
                "months.csv",
                null,
                1,
                "region, 2024-01, 2024-02\n\nregion: North; 2024-01: open; 2024-02: closed"
            ]),
        ),
        ("a washer", json!(["sizes.csv", null, 1, "product,10,20\nrivet,n/a,n/a\nwasher,5,4"])),
        (
            "a deposit",
            json!(["fee.html", null, null, "The deposit is ~~not~~ refundable, less ~~25~~10."]),
        ),
        ("a paris", json!(["bare.csv", null, 1, "Ann,Berlin,42\nBob,Paris,37"])),
        (
            "a narwhal",
            json!(["api.md", "GET /users/{id}", 1, "GET /users/{id}\n\nSee[^1].\n\n[^1]: narwhal"]),
        ),
        (
            "a porter",
            json!([
                "aside.html",
                "Lifts",
                null,
                "Lifts\n\nTake the stairs if you can.\n\nAsk the porter."
            ]),
        ),
        ("a parking", json!(["page.html", "Parking", null, "Parking\n\nCars & bikes go below."])),
        (
            "a walnut",
            json!([
                "prices.csv",
                null,
                1,
                "Price list\n\nItem, Price\n\nItem: Walnut; Price: 1,50"
            ]),
        ),
        (
            "a prune",
            json!(["notes.rst", "Garden > Roses", 1, "Garden\n\nRoses\n\nPrune in March."]),
        ),
    ] {
        assert_eq!(best(&project, query), expected);
    }
    assert_eq!(
        best(&project, "a cog")[3].as_str().unwrap().rsplit("\n\n").next(),
        Some("| Part | Cost |\n|--|--|\n| cog | 2 |")
    );
}

#[test]
fn a_docx_keeps_its_signs_formulas_struck_text_and_columns() {
    let text = |text: &str| format!("<r><t>{text}</t></r>");
    let marked = |mark: &str, text: &str| format!("<r><rPr><{mark}/></rPr><t>{text}</t></r>");
    let sign = |code: &str| format!("<r><sym font='Symbol' char='{code}'/></r>");
    let raised = |text| marked("vertAlign val='superscript'", text);
    let cell = |form: &str, it: &str| format!("<tc><tcPr>{form}</tcPr><p>{}</p></tc>", text(it));
    let [one, two] = ["1", "2"].map(text);
    let body = [
        format!("<p>{}{}{}{}{two}</p>", text("zebra 50 "), sign("F06D"), text("g 5"), sign("F0B1")),
        format!("<p>{}{}{}</p>", marked("strike", "1"), marked("strike", "00"), text("80")),
        format!("<p>{}{}{}</p>", text("10"), raised("-"), raised("3")),
        format!("<p><f><num>{one}</num><den>{two}</den></f><rad><deg/><e>{two}</e></rad></p>"),
        format!(
            "<p><sSup><e><d><dPr><begChr val='|'/><endChr val='|'/></dPr><e>{one}</e></d></e><sup>{two}</sup></sSup></p>"
        ),
        format!("<tbl><tr>{}{}</tr>", cell("<gridSpan val='2'/>", "Total"), cell("", "500")),
        format!("<tr><trPr><gridBefore val='2'/></trPr>{}</tr></tbl>", cell("", "95")),
    ];
    let project = Project::new();
    let mut docx = zip::ZipWriter::new(File::create(project.path("a.docx")).unwrap());
    docx.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    docx.write_all(format!("<body>{}</body>", body.concat()).as_bytes()).unwrap();
    docx.finish().unwrap();
    run(&project, "knowledge add a a.docx").expect(0);
    assert_eq!(
        best(&project, "a zebra")[3],
        "zebra 50 μg 5±2\n\n~~100~~80\n\n10^-3\n\n(1)/(2)√(2)\n\n|1|^(2)\n\n| Total | | 500\n| | | 95"
    );
}

#[test]
fn each_encoding_gives_the_same_text() {
    const WESTERN: &str = "Le café coûte 3 €, “très” cher.";
    const CHINESE: &str = "员工每年享有十五天带薪年假，请提前申请。";
    let project = Project::new();
    let units =
        |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let (gbk, western) =
        (encoding_rs::GBK.encode(CHINESE).0, encoding_rs::WINDOWS_1252.encode(WESTERN).0);
    project.write("d/1.md", units(&format!("\u{feff}{WESTERN}\r\n"), u16::to_le_bytes));
    project.write("d/2.txt", units(WESTERN, u16::to_be_bytes));
    project.write("d/3.txt", &western);
    project.write("d/4.html", [b"<p>", &*western].concat());
    project.write("d/5.md", format!("\u{feff}{WESTERN}"));
    project.write("d/6.txt", &gbk);
    project.write("d/7.html", [b"<meta charset=gb2312><p>", &*gbk].concat());
    project.write("d/8.csv", units(&format!("\u{feff}{CHINESE}"), u16::to_le_bytes));
    run(&project, "knowledge add kb d").expect(0);
    assert_eq!(each(&printed(&project, "knowledge search kb cafe"), "text"), [WESTERN; 5]);
    assert_eq!(each(&printed(&project, "knowledge search kb 年假"), "text"), [CHINESE; 3]);
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_others_are_stored() {
    let project = Project::new();
    project.write("d/good.md", "Walnuts");
    project.write("d/.env", "HIDDEN=1");
    project.write("d/id_rsa", "HIDDEN");
    project.write("d/cut.docx", &DOCX[..DOCX.len() / 2]);
    project.write("d/fake.pdf", "no PDF at all");
    project.write("d/locked.pdf", include_bytes!("files/locked.pdf"));
    project.write("d/binary.txt", Vec::from_iter(0..=255));
    project.write("d/empty.md", "");
    project.write("d/open.csv", "a,b\n1,\"2\n");
    project.write("d/photo.png", "x");
    File::create(project.path("d/huge.txt")).unwrap().set_len(1 << 40).unwrap();
    std::os::unix::fs::symlink("good.md", project.path("d/link.md")).unwrap();
    project.write(
        "d/bomb.pdf",
        [&b"%PDF-1.4\n1 0 obj<<>>stream\n"[..], &zeros_deflated(300)].concat(),
    );

    run(&project, "knowledge add kb d missing.md").expect(0).says(&[
        "cut.docx: it is damaged",
        "fake.pdf: it is damaged",
        "locked.pdf: it needs a password",
        "binary.txt: it is not text",
        "empty.md: it is empty",
        "open.csv: a quote in line 2",
        "photo.png: its ending",
        "huge.txt: it has more than 67108864 bytes",
        "link.md: it is a link",
        "bomb.pdf: it unpacks to more than",
        "missing.md: No such file",
    ]);
    project.write("d/good.md", [0; 100]);
    run(&project, "knowledge add kb d/good.md").expect(1).says(&["no file could be read"]);
    assert_eq!(each(&printed(&project, "knowledge search kb walnuts hidden"), "text"), ["Walnuts"]);
}

/// After a flush, the same bytes stand for each further MiB.
pub fn zeros_deflated(mib: usize) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    let [first, second] = [(); 2].map(|()| {
        encoder.write_all(&vec![0; 1 << 20]).and_then(|()| encoder.flush()).unwrap();
        std::mem::take(encoder.get_mut())
    });
    [first, second.repeat(mib)].concat()
}
