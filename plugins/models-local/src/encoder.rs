//! BERT and RoBERTa over batches of texts.

use std::path::Path;

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use candle_transformers::models::xlm_roberta::XLMRobertaModel;
use harness_sdk::prelude::*;
use tokenizers::{EncodeInput, Encoding, Tokenizer, TruncationParams};

use crate::slot::{self, failed};

/// With the padding.
const BATCH_TOKENS: usize = 1024;
/// Texts are tokenised and sorted this many at a time.
const SORTED: usize = 256;
/// No more than this of a text can fit, for each token that the model takes.
const BYTES_A_TOKEN: usize = 64;

pub struct Encoder {
    body: Body,
    tokenizer: Tokenizer,
    max_tokens: usize,
    padding: u32,
}

enum Body {
    Bert(BertModel),
    Roberta(XLMRobertaModel),
}

/// `config.json`, if it is of a kind that can be run.
pub fn config(folder: &Path) -> Result<Value> {
    let mut config = harness_hub::json(folder, "config.json")?;
    let kind = config["model_type"].as_str().unwrap_or("unnamed");
    if !["bert", "roberta", "xlm-roberta"].contains(&kind) {
        return Err(Error::config(format!(
            "this model can't be run here: its architecture is `{kind:.40}`"
        ))
        .remedy("use a BERT, RoBERTa or XLM-RoBERTa model, or serve this one and set `base_url`"));
    }
    slot::check_sizes(&config, &["hidden_size", "num_attention_heads", "num_hidden_layers"])?;
    if config["position_embedding_type"].is_null() {
        config["position_embedding_type"] = "absolute".into();
    }
    Ok(config)
}

impl Encoder {
    /// A longer text is cut at `max_tokens`, or at the most that the model takes.
    pub fn load(
        folder: &Path,
        config: &Value,
        weights: &VarBuilder<'_>,
        max_tokens: Option<u64>,
    ) -> Result<Self> {
        let is_bert = config["model_type"] == "bert";
        let body = if is_bert {
            Body::Bert(BertModel::load(weights.clone(), &Deserialize::deserialize(config)?)?)
        } else {
            let is_nested = weights.contains_tensor("roberta.embeddings.word_embeddings.weight");
            let weights = if is_nested { weights.pp("roberta") } else { weights.clone() };
            Body::Roberta(XLMRobertaModel::new(&Deserialize::deserialize(config)?, weights)?)
        };
        // RoBERTa counts its positions from 2.
        let positions = config["max_position_embeddings"]
            .as_u64()
            .unwrap_or(0)
            .saturating_sub(if is_bert { 0 } else { 2 });
        let max_tokens = positions.min(max_tokens.unwrap_or(u64::MAX)).max(8) as usize;
        let mut tokenizer = slot::tokenizer(folder)?;
        let truncation = TruncationParams { max_length: max_tokens, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(failed)?;
        Ok(Self {
            body,
            tokenizer,
            max_tokens,
            padding: config["pad_token_id"].as_u64().unwrap_or(0) as u32,
        })
    }

    /// As much of `text` as could matter.
    pub fn start_of<'a>(&self, text: &'a str) -> &'a str {
        &text[..text.floor_char_boundary(self.max_tokens * BYTES_A_TOKEN)]
    }

    /// Gives a row for each input, in order. `head` makes rows of a batch's states and its mask.
    /// Texts of like length go together, so that little is padding.
    pub fn run(
        &self,
        cx: &Context,
        mut inputs: impl Iterator<Item = EncodeInput<'static>>,
        head: impl Fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::new();
        loop {
            let encoded = self
                .tokenizer
                .encode_batch_fast(inputs.by_ref().take(SORTED).collect(), true)
                .map_err(failed)?;
            if encoded.is_empty() {
                return Ok(rows);
            }
            let mut numbered = Vec::from_iter((rows.len()..).zip(&encoded));
            numbered.sort_by_key(|(_, encoding)| std::cmp::Reverse(encoding.len()));
            rows.resize(rows.len() + encoded.len(), Vec::new());
            let mut left = numbered.as_slice();
            while let Some((_, longest)) = left.first() {
                slot::go_on(cx)?;
                let batch;
                (batch, left) =
                    left.split_at((BATCH_TOKENS / longest.len().max(1)).clamp(1, left.len()));
                let (states, mask) = self.states(batch, longest.len())?;
                for ((at, _), row) in batch.iter().zip(head(&states, &mask)?.to_vec2()?) {
                    rows[*at] = row;
                }
            }
        }
    }

    fn states(&self, batch: &[(usize, &Encoding)], length: usize) -> Result<(Tensor, Tensor)> {
        let table = |column: fn(&Encoding) -> &[u32], filler: u32| {
            let padded = |(_, it): &(usize, &Encoding)| {
                [column(it), &vec![filler; length - it.len()]].concat()
            };
            Tensor::from_vec(
                batch.iter().flat_map(padded).collect(),
                (batch.len(), length),
                &Device::Cpu,
            )
        };
        let (ids, mask) =
            (table(Encoding::get_ids, self.padding)?, table(Encoding::get_attention_mask, 0)?);
        let states = match &self.body {
            Body::Bert(model) => {
                model.forward(&ids, &table(Encoding::get_type_ids, 0)?, Some(&mask))?
            }
            Body::Roberta(model) => {
                model.forward(&ids, &mask, &ids.zeros_like()?, None, None, None)?
            }
        };
        Ok((states, mask))
    }
}
