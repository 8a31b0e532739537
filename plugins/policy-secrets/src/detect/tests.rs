//! Cases are text, in which `«…»` marks what must be masked. Tokens are made at run time.

use std::path::PathBuf;

use super::*;
use crate::masker::merged;

const BASE62: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

fn random(seed: u64, alphabet: &str, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| char::from(random.choice(alphabet.bytes()).unwrap())).collect()
}

fn marked(detector: &Detector, text: &str) -> String {
    let mut text = text.to_owned();
    for find in merged(detector.find(&text)).iter().rev() {
        text.insert(find.range.end, '»');
        text.insert(find.range.start, '«');
    }
    text
}

/// Checks it as it is, and as the tools list it.
#[track_caller]
fn check(expected: &str) {
    let detector = Detector::new(&["acme-([0-9]{4})".into()], true).unwrap();
    for prefix in ["", "12\t", "src/a.txt:12:", "src/a.txt-12-", "    "] {
        for end in ["\n", "\r\n"] {
            let expected: String =
                expected.lines().map(|it| format!("{prefix}{it}{end}")).collect();
            assert_eq!(marked(&detector, &expected.replace(['«', '»'], "")), expected);
        }
    }
}

#[test]
fn tokens_are_known_by_their_shape() {
    for seed in 0..50 {
        let body = |length| random(seed, BASE62, length);
        for token in [
            format!("sk-proj-{}_{}", body(30), body(60)),
            format!("sk-{}", random(seed, "0123456789abcdef", 32)),
            format!("ghp_{}", body(36)),
            format!("glpat-{}", body(20)),
            format!("AKIA{}", random(seed, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16)),
            format!("AIza{}", body(35)),
            format!("xoxb-{}-{}", random(seed, "0123456789", 12), body(24)),
            format!("eyJ{}.eyJ{}.{}", body(20), body(40), body(43)),
        ] {
            check(&format!("use «{token}». Or \"a\\n«{token}»\", 密钥«{token}»"));
        }
    }
    check(&format!("«ghp_{}»… and …«{}» too", random(1, BASE62, 12), random(2, BASE62, 24)));
    check("acme-«1234»");
}

#[test]
fn settings_are_known_by_their_name() {
    let (word, hex) = (["tr0ub", "4dor"].concat(), random(3, "0123456789abcdef", 32));
    for case in [
        "DB_PASSWORD=«PHRASE»",
        "export PGPASSWORD='«two PHRASE»' # for now",
        "SMTP_PASS=«p@(PHRASE);x»",
        "MAILER_KEY=«HEX»",
        "  - API_TOKEN=«HEX»",
        "password: «PHRASE»",
        "SMTP_PASSWORD=«it's+PHRASE»",
        "POSTGRES_PASSWORD: «swordfish»\nSESSION_SECRET=«keyboardcat»",
        "<password>«PHRASE»</password> https://«HEX»@git.example",
        "aws_secret_access_key = «HEX»",
        "{\"clientSecret\": \"«HEX»\", \"id\": \"HEX\"}",
        "{\\\"api_key\\\":\\\"«HEX»\\\"}",
        "const API_KEY: &str = \"«HEX»\";",
        "//registry.example/:_authToken=«HEX»",
        "Server=db;Password=«PHRASE»;User=sa",
        "GET /v1?access_token=«HEX»&page=2",
        "curl -H 'Authorization: Bearer «HEX»' localhost",
        "postgres://app:«PHRASE»@db:5432/app and redis://:«a@PHRASE»@cache",
    ] {
        check(&case.replace("PHRASE", &word).replace("HEX", &hex));
    }
}

#[test]
fn code_samples_and_hashes_stay() {
    let (hex, base64) = (random(4, "0123456789abcdef", 64), random(5, BASE62, 64));
    for case in [
        "let token = lexer.next_token()?;",
        "password: Option<String>,\npassword: Base64String\npassword = form.password2",
        "password = os.environ[\"DB_PASSWORD\"]\nconnect(password=password1)",
        "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=your-key-here\nTOKEN=$GITHUB_TOKEN\nSECRET=",
        "API_KEY=<paste it>\nMAX_TOKENS=4096\nPWD=/home/me\nPASSWORD_FILE=/run/secrets/db",
        "\"password\": \"Enter your password\", token: \"access_token\"",
        "postgres://user:password@localhost and http://host:8080?to=a@b.example",
        "sk-learn-compatible-estimators-v2 and task-HEX",
        "checksum = \"HEX\"\nHEX\nPUBLIC_KEY=HEX",
        "\"NextToken\": \"HEX\", page_token=HEX",
        "integrity sha384-BASE64",
        "at 1767225600000, 3.13812345678, 2026-12-25 10:30, 192.168.100.200",
    ] {
        check(&case.replace("HEX", &hex).replace("BASE64", &base64));
    }
}

#[test]
fn any_page_of_a_private_key_is_masked_and_a_certificate_is_not() {
    let armor = |edge: &str, kind: &str| format!("-----{edge} {kind}-----");
    let kind = ["RSA PRIVATE", "KEY"].join(" ");
    let body = (0..4).map(|seed| format!("«{}»", random(seed, BASE62, 64)));
    let mut lines = Vec::from_iter(body.chain([format!("«{}==»", random(9, BASE62, 10))]));
    let certificate = lines.join("\n").replace(['«', '»'], "");
    check(&[armor("BEGIN", "CERTIFICATE"), certificate, armor("END", "CERTIFICATE")].join("\n"));
    lines.insert(0, armor("BEGIN", &kind));
    lines.push(armor("END", &kind));
    for first in 0..5 {
        (first..lines.len()).for_each(|last| check(&lines[first..=last].join("\n")));
    }
    check(&lines[5..].join("\n"));
    let page = format!("6\t«{}=»\n[Lines 6-6 of 7.]", random(8, BASE62, 43));
    assert_eq!(marked(&Detector::new(&[], false).unwrap(), &page.replace(['«', '»'], "")), page);
    check(&format!("\"private_key\": \"{}\\n\",", lines.join("\\n")));
    check(&lines.join(" "));
    check(&format!("if text.starts_with(\"{}\") {{\n    parse\n}}", lines[0]));
}

#[test]
fn personal_numbers_must_pass_their_checks() {
    check("卡号«4111 1111 1111 1111», «378282246310005», not 4111 1111 1111 1112");
    check("«11010519491231002X», not 110105194912310021; «078-05-1120», not 666-05-1120");
    check("电话«13800138000», «+86 138 0013 8000», «(415) 555-0123», 7 «415-555-0123»");
    assert!(Detector::new(&[], false).unwrap().find("13800138000").is_empty());
}

#[test]
fn any_text_gives_finds_that_hold_whole_characters_and_no_line_end() {
    let (long, armor) = (random(1, BASE62, 64), ["-----BEGIN PRIVATE", "KEY-----"].join(" "));
    let parts = "PASSWORD|token|=|:|\"|'|\\|\\n|\n|\r| |…|[... |é|漢|://|@|sk-|eyJ|.|+|(|138|4111|X|a1B2c3|Bearer ";
    let parts = Vec::from_iter(parts.split('|').chain([&*long, &armor]));
    let (detector, mut random) =
        (Detector::new(&["é[^=]*=".into()], true).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        let text: String =
            (0..random.usize(..30)).map(|_| parts[random.usize(..parts.len())]).collect();
        for find in detector.find(&text) {
            let value = text.get(find.range).unwrap_or_default();
            assert!(!value.is_empty() && !value.contains(['\n', '\r']), "{text:?}");
        }
    }
}

/// Prints what would be masked in the text files below `$CORPUS`. Without that, it reads the
/// kernel's source, in which nothing may be.
#[test]
fn survey() {
    let corpus = std::env::var_os("CORPUS").map(PathBuf::from);
    let kernel = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernel/core/src");
    let detector = Detector::new(&[], false).unwrap();
    let mut pending = vec![corpus.clone().unwrap_or(kernel.into())];
    let (mut files, mut bytes, mut flagged) = (0, 0, 0);
    while let Some(path) = pending.pop() {
        if path.is_symlink() || path.ends_with("target") || path.ends_with(".git") {
            continue;
        }
        pending.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        let finds = merged(detector.find(&text));
        (files, bytes, flagged) = (files + 1, bytes + text.len(), flagged + finds.len().min(1));
        for Find { range, .. } in finds.iter().take(3) {
            let lead = &text[text.floor_char_boundary(range.start.saturating_sub(30))..range.start];
            println!("{} ({}): {lead:?} {:.50}", path.display(), finds.len(), &text[range.clone()]);
        }
    }
    assert!(files > 0 && (corpus.is_some() || flagged == 0));
    println!("{flagged} of {files} files ({bytes} bytes) have a mask");
}
