//! Embeddings from hashed n-grams. Texts come close by the words and parts of words that they share.
//!
//! Stored vectors depend on every detail here: a change needs a new model name.

use std::collections::BTreeMap;

use harness_sdk::NoConfig;
use harness_sdk::prelude::*;
use harness_seams::models::{Backend, Backends, Texts};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MODEL: &str = "ngrams-256";
const DIMENSIONS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Feature {
    Word = 0,
    /// Three letters of a word, with its ends marked.
    Triple = 1,
    /// Two characters of a script that has no spaces.
    Pair = 2,
    Single = 3,
}

plugin! {
    name: "models-hashed",
    declarative: true,
    start: async |cx: Context, _: Arc<NoConfig>| {
        cx.contribute::<Backends>(&Backend::new("hashed").embed(cx.handler(embed))).map(drop)
    },
}

async fn embed(cx: Context, Texts { texts, access, .. }: Texts) -> Result<Vec<Vec<f32>>> {
    if access.model != MODEL {
        return Err(Error::config(format!("provider `hashed` has only the model `{MODEL}`"))
            .remedy(format!("remove `{}.model`", access.table)));
    }
    let own = cx.clone();
    let one = move |text: &String| {
        if own.is_cancelled() { Err(Error::cancelled()) } else { Ok(vector(text)) }
    };
    cx.blocking(move || texts.iter().map(one).collect()).await
}

fn vector(text: &str) -> Vec<f32> {
    let mut counts = BTreeMap::<(Feature, u64), u32>::new();
    let mut note = |feature: Feature, letters: &[char]| {
        let hash = xxh3_64_with_seed(String::from_iter(letters).as_bytes(), feature as u64);
        *counts.entry((feature, hash)).or_default() += 1;
    };
    let letters = Vec::from_iter(text.chars().map(narrow).flat_map(char::to_lowercase));
    let words = letters.split(|letter| !letter.is_alphanumeric());
    for run in
        words.flat_map(|word| word.chunk_by(|one, other| is_unspaced(*one) == is_unspaced(*other)))
    {
        if is_unspaced(run[0]) {
            run.windows(2).for_each(|pair| note(Feature::Pair, pair));
            run.windows(1).for_each(|single| note(Feature::Single, single));
        } else {
            note(Feature::Word, run);
            [&[' '], run, &[' ']]
                .concat()
                .windows(3)
                .for_each(|triple| note(Feature::Triple, triple));
        }
    }
    let mut vector = vec![0.0; DIMENSIONS];
    for ((feature, hash), count) in counts {
        let weight = if matches!(feature, Feature::Word | Feature::Pair) { 1.0 } else { 0.5 };
        // The sign makes collisions cancel out, and the root keeps a common word from ruling.
        let sign = if hash >> 63 == 0 { 1.0 } else { -1.0 };
        vector[hash as usize % DIMENSIONS] += sign * weight * (count as f32).sqrt();
    }
    vector
}

/// East Asian text often has Latin letters and digits in their full-width forms.
fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
        _ => letter,
    }
}

fn is_unspaced(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x0e00..=0x0e7f | 0x3005..=0x9fff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x2_0000..=0x3_ffff
    )
}
