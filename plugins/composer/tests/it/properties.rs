use fastrand::Rng;
use harness_composer::Key::{self, *};
use harness_composer::{
    Completing, Composer, Edit, History, Input, Item, Picked, Picker, View, mentions,
};
use unicode_segmentation::UnicodeSegmentation;

use crate::support::{candidates, decode};

const CHARACTERS: &str =
    "abA12  //@@\"\\.漢🙂👩🇸éİßǅ\u{301}\u{200d}\u{fe0f}\u{202f}\u{202e}\u{600}\u{93f}";
const CONTROLS: &str = "aefbkuwydhpnrs_c";
#[rustfmt::skip]
const KEYS: &[Key] = &[
    Enter, Newline, Tab, BackTab, Escape, Backspace, AltBackspace, Delete, Left, Right, WordLeft,
    WordRight, Up, Down, Home, End, PageUp, PageDown, Alt('d'), Alt('<'), Alt('>'),
];

fn one_of(rng: &mut Rng, characters: &str) -> char {
    rng.choice(Vec::from_iter(characters.chars())).unwrap()
}

fn text(rng: &mut Rng, longest: usize) -> String {
    let characters = format!("{CHARACTERS}\n\r\t\x1b\0");
    (0..rng.usize(..=longest)).map(|_| one_of(rng, &characters)).collect()
}

fn input(rng: &mut Rng) -> Input {
    Input::Key(match rng.u8(..40) {
        0 => return Input::Paste(text(rng, 12)),
        1 => return Input::Paste(text(rng, 3) + &"\n".repeat(12)),
        2..10 => Ctrl(one_of(rng, CONTROLS)),
        10..20 => *rng.choice(KEYS).unwrap(),
        _ => Char(one_of(rng, CHARACTERS)),
    })
}

fn size(rng: &mut Rng) -> (usize, usize) {
    let widest = if rng.bool() { 8 } else { 40 };
    (rng.usize(1..widest), rng.usize(1..12))
}

#[track_caller]
fn assert_fits(view: &View, (width, rows): (usize, usize), seed: u64) {
    let fits = view.lines.len() <= rows
        && view.lines.iter().all(|line| line.width() <= width)
        && view.lines.iter().all(|line| !line.text().contains(char::is_control))
        && view.cursor.is_none_or(|(row, column)| row < view.lines.len() && column < width);
    assert!(fits, "seed {seed}, {width} by {rows}: {view:?}");
}

#[test]
fn a_composer_fits_any_size_after_any_keys() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut composer = match seed % 6 {
            0 => Composer::secret(),
            _ => Composer::new(History::in_memory()),
        };
        for kind in [Completing::Command, Completing::Argument("a".into()), Completing::File] {
            let texts = Vec::from_iter((0..30).map(|_| text(rng, 12)));
            composer.offer(kind, candidates(&Vec::from_iter(texts.iter().map(String::as_str))));
        }
        for _ in 0..250 {
            if composer.handle(&input(rng)) == Edit::Submit {
                let taken = composer.take();
                assert!(mentions(&taken).len() <= taken.matches('@').count());
                composer.set_text(rng.choice(["", "/", "/a ", "@"]).unwrap());
            }
            let size = size(rng);
            let view = composer.view(size.0, size.1, "Ask 漢");
            assert!(view.cursor.is_some());
            assert_fits(&view, size, seed);
        }
    }
}

#[test]
fn a_picker_fits_any_size_after_any_keys() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let items =
            (0..rng.usize(..20)).map(|_| Item { label: text(rng, 20), detail: text(rng, 9) });
        let mut picker = Picker::new(items.collect(), rng.usize(..20), rng.bool(), rng.bool());
        for _ in 0..60 {
            picker.handle(&input(rng));
            let size = size(rng);
            assert_fits(&picker.view(size.0, size.1), size, seed);
        }
    }
}

#[test]
fn editing_matches_two_strings_and_undoes_to_nothing() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let mut composer = Composer::field();
        let (mut before, mut after) = (String::new(), String::new());
        for _ in 0..100 {
            let typed = Char(one_of(rng, CHARACTERS));
            let key =
                rng.choice([typed, typed, typed, Newline, Left, Left, Right, Backspace, Delete]);
            let last = before.grapheme_indices(true).next_back().map_or(0, |(at, _)| at);
            let first = after.graphemes(true).next().map_or(0, str::len);
            match key.unwrap() {
                Char(character) => before.push(character),
                Newline => before.push('\n'),
                Left => after.insert_str(0, &before.split_off(last)),
                Right => before.extend(after.drain(..first)),
                Backspace => before.truncate(last),
                _ => after.replace_range(..first, ""),
            }
            // An edit may join the graphemes on its two sides.
            let whole = format!("{before}{after}");
            let mut starts = whole.grapheme_indices(true).map(|(at, _)| at);
            let cursor = starts.find(|&at| at >= before.len()).unwrap_or(whole.len());
            (before, after) = (whole[..cursor].into(), whole[cursor..].into());
            composer.handle(&Input::Key(key.unwrap()));
            assert_eq!(composer.text(), whole, "seed {seed}");
        }
        for _ in 0..100 {
            composer.handle(&Input::Key(Ctrl('_')));
        }
        assert!(composer.is_empty(), "seed {seed}");
    }
}

#[test]
fn no_bytes_type_a_control_character_or_jam_the_decoder() {
    let bytes = b"\x1b\x1b\x1b[[[O]P\\0123;;:?<~~uMAI\r\t\x07\x7f\0\xe6\xbc\xa2\xc2\x9b\xff";
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let sent = Vec::from_iter((0..40).map(|_| *rng.choice(bytes).unwrap()));
        for input in decode(sent.chunks(rng.usize(1..9))) {
            assert!(!matches!(input, Input::Key(Char(typed)) if typed.is_control()), "seed {seed}");
        }
    }
}

#[test]
fn a_filter_takes_letters_with_odd_cases() {
    let letters = "aAsSſσςΣkKİıßẞ/ \u{301}";
    let rng = &mut Rng::with_seed(0);
    for _ in 0..100 {
        let mut word = || String::from_iter((0..8).map(|_| one_of(rng, letters)));
        let labels = Vec::from_iter((0..50).map(|_| format!("x{}x", word())));
        let items = labels.iter().map(|label| Item { label: label.clone(), detail: String::new() });
        let mut picker = Picker::new(items.collect(), 0, false, false);
        for character in labels[7].chars() {
            picker.handle(&Input::Key(Char(character)));
        }
        assert_eq!(picker.handle(&Input::Key(Enter)), Picked::Chosen(vec![7]), "{}", labels[7]);
    }
}
