use harness_composer::{Candidate, Composer, Decoder, Edit, History, Input, View};
use harness_styled::Line;

pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";
pub const ESC: &str = "\x1b[27u";
pub const UNDO: &str = "\x1f";

/// What comes of these reads and then a pause.
pub fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Input> {
    let mut decoder = Decoder::default();
    let mut inputs: Vec<_> = reads.into_iter().flat_map(|read| decoder.feed(read)).collect();
    if decoder.patience().is_some() {
        inputs.extend(decoder.settle());
    }
    assert_eq!(decoder.patience(), None);
    inputs
}

/// The inputs of a person who presses one key at a time.
pub fn typed(keys: &str) -> Vec<Input> {
    decode(keys.as_bytes().chunks(1))
}

/// Returns what came of the last key.
pub fn press(composer: &mut Composer, keys: &str) -> Edit {
    typed(keys).iter().map(|input| composer.handle(input)).reduce(|_, last| last).unwrap()
}

pub fn after(keys: &str) -> Composer {
    let mut composer = Composer::new(History::in_memory());
    press(&mut composer, keys);
    composer
}

pub fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

pub fn rows(view: &View) -> Vec<String> {
    view.lines.iter().map(Line::text).map(|row| row.trim_end().into()).collect()
}

pub fn screen(composer: &mut Composer) -> Vec<String> {
    rows(&composer.view(40, 12, ""))
}

pub fn candidates(texts: &[&str]) -> Vec<Candidate> {
    texts.iter().map(|&text| Candidate { text: text.into(), detail: String::new() }).collect()
}
