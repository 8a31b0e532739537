//! Text as tokens and back. Text is only ever text: a control token comes from [`Vocabulary::mark`] alone.

use std::collections::HashMap;
use std::path::Path;

use candle_core::quantized::gguf_file::Content;
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use harness_sdk::prelude::*;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{
    AddedVocabulary, DecoderWrapper, PreTokenizerWrapper, SplitDelimiterBehavior, Tokenizer,
};

use crate::shape::unsupported;

/// How GPT-4's tokenizer splits words, which Granite's follows.
const GPT4_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub struct Vocabulary {
    /// Without the added tokens.
    plain: Tokenizer,
    marks: HashMap<String, u32>,
    marks_by_id: HashMap<u32, String>,
}

impl Vocabulary {
    pub fn of_folder(folder: &Path) -> Result<Self> {
        Self::new(
            Tokenizer::from_file(folder.join("tokenizer.json"))
                .map_err(|it| failed(it).context("tokenizer.json"))?,
        )
    }

    /// GGUF only names the rule by which words are split, and candle knows few of those names.
    pub fn of_gguf(content: &Content) -> Result<Self> {
        let rule = content.metadata.get("tokenizer.ggml.pre").and_then(|it| it.to_string().ok());
        let bytes = |splits| PreTokenizerWrapper::from(ByteLevel::new(false, false, splits));
        let steps = match rule.map_or("default", String::as_str) {
            "qwen2" => None,
            "dbrx" => {
                let words = Split::new(
                    SplitPattern::Regex(GPT4_WORDS.into()),
                    SplitDelimiterBehavior::Isolated,
                    false,
                );
                Some(vec![words.map_err(failed)?.into(), bytes(false)])
            }
            "smollm" | "refact" | "starcoder" => Some(vec![Digits::new(true).into(), bytes(true)]),
            other => {
                return Err(unsupported(&format!("its tokenizer is of the kind `{other:.40}`")));
            }
        };
        let mut tokenizer = Tokenizer::from_gguf(content)?;
        if let Some(steps) = steps {
            tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
        }
        Self::new(tokenizer)
    }

    fn new(mut plain: Tokenizer) -> Result<Self> {
        if !matches!(plain.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
            return Err(unsupported("its tokenizer is not byte-level"));
        }
        let marks_by_id = HashMap::from_iter(
            plain.get_added_tokens_decoder().into_iter().map(|(id, it)| (id, it.content)),
        );
        let marks =
            marks_by_id.iter().map(|(id, text): (&u32, &String)| (text.clone(), *id)).collect();
        plain.with_added_vocabulary(AddedVocabulary::new()).with_padding(None);
        plain.with_truncation(None).map_err(failed)?;
        Ok(Self { plain, marks, marks_by_id })
    }

    pub fn mark(&self, text: &str) -> Option<u32> {
        self.marks.get(text).copied()
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.plain.encode_fast(text, false).map_err(failed)?.get_ids().to_vec())
    }

    /// They may end within a character.
    pub fn bytes(&self, token: u32) -> Vec<u8> {
        match self.marks_by_id.get(&token) {
            Some(text) => text.clone().into(),
            None => self.plain.id_to_token(token).unwrap_or_default().chars().map(byte).collect(),
        }
    }
}

/// A byte that prints stands for itself. The others, in order, have the characters from U+0100 on.
fn byte(letter: char) -> u8 {
    match u32::from(letter) {
        code @ 0x100..=0x120 => (code - 0x100) as u8,
        code @ 0x121..=0x142 => (code - 0x121 + 0x7f) as u8,
        0x143 => 0xad,
        code => code as u8,
    }
}

fn failed(cause: tokenizers::Error) -> Error {
    Error::failed(cause.to_string())
}
