use fastrand::Rng;
use harness_styled::{Line, Markdown, Style, markdown};

use crate::support::{AWKWARD, assert_fit, assert_harmless, soup, styled, texts};

#[rustfmt::skip]
const INLINE: &[&str] = &[
    "W", "W", "W ", " W ", " ", "*", "**", "_", "__", "~~", "` ", "[", "]", "](", ")", "![", "<", ">", "\\",
    "&amp;", "&#10;", "|", "<br>", "\"", "[W](W)", "**W**", " `W` ",
];
#[rustfmt::skip]
const BLOCKS: &[&str] = &[
    "\n", "\n", "\n\n", "\n- ", "\n  - ", "\n1. ", "- [x] ", "\n> ", "> ", "\n# ", "\n---", "\n|W|W|\n|-|-:|\n|",
    "\n|W|",
];
const CODE: &[&str] = &["\n```\n", "\n  ~~~\n", "```", "\n    "];

/// What settles and the tail, after `text`.
fn so_far(text: &str) -> (Vec<String>, Vec<String>) {
    let mut stream = Markdown::new(20);
    (texts(&stream.push(text)), texts(&stream.tail()))
}

fn streamed(text: &str, width: usize, mut next_length: impl FnMut() -> usize) -> Vec<Line> {
    let (mut stream, mut lines, mut rest) = (Markdown::new(width), Vec::new(), text);
    while !rest.is_empty() {
        let (piece, later) = rest.split_at(rest.ceil_char_boundary(next_length()));
        lines.extend(stream.push(piece));
        assert_harmless(&stream.tail());
        rest = later;
    }
    lines.extend(stream.finish());
    lines
}

#[test]
fn any_text_cut_anywhere_gives_the_same_whole_lines() {
    let rounds = std::env::var("STYLED_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let (pieces, length) = match seed % 4 {
            0 => ([INLINE, BLOCKS].concat(), 60),
            1 => ([INLINE, BLOCKS, AWKWARD].concat(), 60),
            2 => ([INLINE, BLOCKS, AWKWARD, CODE].concat(), 60),
            _ => ([INLINE, &["\n> - ", "漢字"]].concat(), 200),
        };
        let (text, width) = (soup(random, &pieces, length), random.usize(1..50));
        let lines = markdown(&text, width);
        assert_eq!(streamed(&text, width, || random.usize(..20)), lines, "{text:?}");
        assert_harmless(&lines);
        let has_indented_code =
            text.lines().any(|line| line.replace('\t', "    ").starts_with("    "));
        if seed % 4 != 2 && !has_indented_code && !text.contains("~~~") {
            assert_fit(&lines, width, &text);
        }
        let shown = texts(&markdown(&text, 5000));
        assert!(!shown[0].is_empty() && !shown[shown.len() - 1].is_empty(), "{text:?}");
        let shown = shown.concat();
        for word in (0..length).map(|index| format!("w{index}z")) {
            assert_eq!(shown.contains(&word), text.contains(&word), "{word} of {text:?}");
        }
    }
}

#[test]
fn each_finished_line_settles() {
    assert_eq!(so_far("one\ntw"), (vec!["one".into()], vec!["tw".into()]));
    assert_eq!(so_far("- one\n- two\n").0, ["• one", "• two"]);
    assert_eq!(so_far("```\none\ntw"), (vec!["```".into(), "one".into()], vec!["tw".into()]));
    assert_eq!(so_far("|a|b|\n|-|-|\n|1|2").1, ["a │ b", "──┼──", "1 │ 2"]);
    assert_eq!(so_far(&format!("a|b\n-|-\n{}", "1|2\n".repeat(60))).0.len(), 52);
}

#[test]
fn half_typed_markers_do_not_show() {
    let source = "## A\n- a **bb *c* d** `e f` ~~g~~\n";
    for end in 0..source.len() {
        let (settled, tail) = so_far(&source[..end]);
        let shown = settled.concat() + &tail.concat();
        assert!("A• a bb c d e f g".starts_with(shown.trim_end()), "{shown:?} at {end}");
    }
}

#[test]
fn a_long_paragraph_wraps_as_if_it_were_whole() {
    let lines = markdown(&"one **two three** `four five` six ".repeat(50), 33);
    let whole = Line::new("one two three four five six ".repeat(50).trim(), Style::PLAIN);
    assert_eq!(texts(&lines), texts(&whole.wrap(33, &Line::default())));
    assert_eq!(styled(&lines, Style::BOLD).concat().replace(' ', ""), "twothree".repeat(50));
}

#[test]
fn a_new_width_applies_to_what_has_not_settled() {
    let mut stream = Markdown::new(80);
    assert_eq!(stream.push("one two"), []);
    assert_eq!(texts(&stream.tail()), ["one two"]);
    stream.set_width(4);
    assert_eq!(texts(&stream.tail()), ["one", "two"]);
    let finished = std::thread::spawn(|| stream.finish()).join().unwrap();
    assert_eq!(texts(&finished), ["one", "two"]);
}

/// What waits is what each frame pays for.
#[test]
fn little_waits_however_long_the_text() {
    let starts = ["", "", "", "`", "", "", "", "```\n", "a|b\n-|-\n"];
    let units = ["word ", "x", "漢", "a ", "> ", "[*a ", "a|", "line\n", "1|2\n"];
    for (start, unit) in starts.into_iter().zip(units) {
        let mut stream = Markdown::new(80);
        let mut settled = stream.push(start).len();
        for _ in 0..40_000 / unit.len() {
            settled += stream.push(unit).len();
        }
        assert!(stream.tail().len() <= 16);
        assert!(stream.finish().len() * 5 < settled, "{unit:?}");
    }
    let mut stream = Markdown::new(10);
    stream.push(&format!("```\n{}", "x".repeat(100_000)));
    assert_eq!(texts(&stream.tail()), ["…xxxxxxxxxx"]);
    assert_eq!(stream.finish()[0].width(), 100_000);
}
