//! Seeded properties over encodings and line ends.

use encoding_rs::{Encoding, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use fastrand::Rng;

use super::decoding::Decoding;
use super::document::{Document, plain};
use super::format::{Format, Offsets};
use super::page::{Page, Window};

/// An encoding, its BOM, sentences that it can hold, and bytes that are invalid in it.
struct Kind(&'static Encoding, &'static [u8], &'static [&'static str], &'static [u8]);

const ANY: &[&str] = &["naïve café 🙂", "这是一个测试文件", "Привет, мир"];
const KINDS: [Kind; 9] = [
    Kind(UTF_8, b"", ANY, b"\xff"),
    Kind(UTF_8, b"\xef\xbb\xbf", ANY, b"\xe4\xb8"),
    Kind(UTF_16LE, b"\xff\xfe", ANY, b"\x00\xd8"),
    Kind(UTF_16BE, b"\xfe\xff", ANY, b"\xdc\x00"),
    Kind(UTF_16LE, b"", ANY, b""),
    Kind(UTF_16BE, b"", ANY, b""),
    Kind(
        GBK,
        b"",
        &["这是一个用来测试的中文文件", "读取配置并返回结果", "如果失败则重新连接"],
        b"\xff",
    ),
    // The second bytes of 表 and ソ are backslashes.
    Kind(
        SHIFT_JIS,
        b"",
        &["これは日本語のテストです", "ソースの一覧を表示する", "設定を読み込む"],
        b"\xff",
    ),
    Kind(
        WINDOWS_1252,
        b"",
        &["le café est déjà prêt", "ça coûte 5 € à Noël", "“très” élégant"],
        b"",
    ),
];
const ENDS: [&[&str]; 5] = [&["\n"], &["\r\n"], &["\r"], &["\n", "\r\n"], &["\n", "\r\n", "\r"]];

impl Kind {
    fn encode(&self, text: &str) -> Vec<u8> {
        Format { encoding: self.0, bom: 0, line_end: None }.encode(text).unwrap().into()
    }

    fn lines(&self, rng: &mut Rng, tag: &str, count: usize, ends: &[&str]) -> String {
        let line =
            |n| format!("{tag}{n} = {}{}", rng.choice(self.2).unwrap(), rng.choice(ends).unwrap());
        (0..count).map(line).collect()
    }
}

#[test]
fn an_edit_changes_no_byte_outside_its_match() {
    for seed in 0..900 {
        let rng = &mut Rng::with_seed(seed);
        let (kind, ends) = (&KINDS[seed as usize % 9], ENDS[seed as usize % 5]);
        let (old_count, new_count) = (rng.usize(1..4), rng.usize(0..5));
        let (head, old) =
            (kind.lines(rng, "head", 6, ends), kind.lines(rng, "mid", old_count, ends));
        let new = kind.lines(rng, "mid", new_count, &["\n"]);
        let damage = if rng.bool() { kind.3 } else { b"" };
        let before = [kind.1, &kind.encode(&head), damage, &kind.encode(" ")].concat();
        let after = kind.encode(&(kind.lines(rng, "tail", 3, ends) + "no line end"));
        let file = [&before[..], &kind.encode(&old), &after].concat();

        let document = Document::open(&file).unwrap();
        assert_eq!(document.format.encoding, kind.0, "seed {seed}");
        let place = document.plain.find(&plain(&old)).unwrap();
        let changed = document.replace(&[place], &plain(&old), &new).unwrap().bytes;

        let middle = changed.strip_prefix(&before[..]).and_then(|it| it.strip_suffix(&after[..]));
        let middle = document.format.decode(middle.unwrap_or_else(|| panic!("seed {seed}")));
        assert_eq!(plain(&middle), new, "seed {seed}");
        if let [end] = ends {
            assert_eq!(middle, new.replace('\n', end), "seed {seed}");
        }
    }
}

#[test]
fn lines_that_stay_inside_a_match_keep_their_bytes() {
    let file = b"\xc3\xa9\xc3\xa9 a\r\nb \xff\nc\r\nd\n";
    let document = Document::open(file).unwrap();
    let changed = document.replace(&[0], &document.plain, "éé A\nb \u{fffd}\nc\nnew\nD\n").unwrap();
    assert_eq!(changed.bytes, b"\xc3\xa9\xc3\xa9 A\r\nb \xff\nc\r\nnew\nD\n");
}

#[test]
fn offsets_split_any_bytes_where_their_text_splits() {
    for seed in 0..900 {
        let rng = &mut Rng::with_seed(seed);
        let format = Format { encoding: KINDS[seed as usize % 9].0, bom: 0, line_end: None };
        let body: Vec<_> = (0..rng.usize(..200)).map(|_| rng.u8(..)).collect();
        let (text, mut offsets) = (format.decode(&body), Offsets::new(&format, &body));
        let places = text.char_indices().map(|(at, _)| at).chain([text.len()]);
        for place in places.filter(|_| rng.u8(..12) == 0) {
            assert_eq!(format.decode(&body[offsets.of(place)..]), text[place..], "seed {seed}");
        }
    }
}

#[test]
fn reading_in_pieces_agrees_with_reading_whole() {
    const PIECE: usize = 100_001;
    for (seed, kind) in (0..).zip(&KINDS) {
        let rng = &mut Rng::with_seed(seed);
        let text =
            "plain\r\n".repeat(rng.usize(10_000..30_000)) + &kind.lines(rng, "n", 4000, &["\r\n"]);
        let file = [kind.1, &kind.encode(&text)].concat();
        let (mut decoding, mut rest) =
            (Decoding::new(Format::of(&file[..PIECE]).unwrap()), &file[..]);
        let mut decoded = String::new();
        while !rest.is_empty() {
            let (used, piece) = decoding.next(&rest[..rest.len().min(PIECE)], rest.len() <= PIECE);
            decoded += &piece;
            rest = &rest[used..];
        }
        assert!(decoded == text, "{}", kind.0.name());
    }
}

#[test]
fn a_page_does_not_depend_on_where_pieces_end() {
    let text = format!("one\r\n\r\n{}\r\n{}\r\nlast", "漢".repeat(4001), "é".repeat(4002));
    let page = |pieces: &mut dyn Iterator<Item = &str>| {
        let mut page = Page::new(Window { first: 2, lines: 9, column: 2, bytes: 99_999 }, '\n');
        pieces.for_each(|piece| page.push(piece));
        page.finish();
        page.text
    };
    let note = "… [line cut: it has 4002 characters; go on with column=4002]";
    let expected =
        format!("2\t\n3\t…{}\n4\t…{}{note}\n5\t…ast\n", "漢".repeat(4000), "é".repeat(4000));
    assert_eq!(page(&mut [&*text].into_iter()), expected);
    assert_eq!(page(&mut text.split_inclusive(|_| true)), expected);
}

#[test]
fn a_few_characters_are_guessed_as_people_would() {
    let western =
        ["naïve", "£5 or £6", "5 µs", "x ± 1", "“très”", "Größe"].map(|it| (WINDOWS_1252, it));
    for (encoding, text) in western.into_iter().chain([(SHIFT_JIS, "# 日本語"), (GBK, "// 测试")])
    {
        assert_eq!(Format::of(&encoding.encode(text).0).unwrap().encoding, encoding, "{text}");
    }
}

#[test]
fn binary_data_is_not_taken_for_text() {
    let counting: Vec<_> = (0..=255).collect();
    let noise: Vec<_> = std::iter::repeat_with({
        let mut rng = Rng::with_seed(1);
        move || rng.u8(..)
    })
    .take(4096)
    .collect();
    let utf32 = b"\xff\xfe\0\0h\0\0\0";
    for bytes in [&counting[..], &noise, utf32, &[0; 64], b"\x7fELF\x02\x01\x01\0", b"a line\n\0"] {
        assert!(Format::of(bytes).is_none(), "{bytes:?}");
    }
    assert!(Format::of(b"\x1b[31mred\x1b[0m\x07\x0c\n").is_some());
}
