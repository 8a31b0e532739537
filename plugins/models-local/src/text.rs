//! Sentence-transformers' two kinds of model: one that embeds a text, and one that judges a pair.

use std::path::Path;

use candle_core::{DType, IndexOp, Module};
use candle_nn::{Linear, linear};
use harness_sdk::prelude::*;

use crate::encoder::{self, Encoder};
use crate::slot::{self, Model};

const POOLING: &str = "1_Pooling/config.json";
const LENGTH: &str = "sentence_bert_config.json";
const PROMPTS: &str = "config_sentence_transformers.json";
const MODULES: &str = "modules.json";

pub struct Embedder {
    encoder: Encoder,
    /// The first token stands for the text, and not the mean of all.
    takes_first: bool,
    /// What goes before a query, and before a document.
    prompts: [String; 2],
}

pub struct Judge {
    encoder: Encoder,
    pooler: Linear,
    classifier: Linear,
    /// Which output says that the second text follows from the first.
    entailment: Option<usize>,
    outputs: usize,
}

impl Model for Embedder {
    const FILES: (&[&str], &[&str]) = (&["tokenizer.json"], &[POOLING, LENGTH, PROMPTS, MODULES]);

    fn vet(folder: &Path) -> Result<()> {
        encoder::config(folder).map(drop)
    }

    fn load(folder: &Path) -> Result<Self> {
        let config = encoder::config(folder)?;
        let extra = |name| {
            if folder.join(name).exists() {
                harness_hub::json(folder, name)
            } else {
                Ok(Value::Null)
            }
        };
        let (pooling, prompts, modules) = (extra(POOLING)?, extra(PROMPTS)?, extra(MODULES)?);
        let is_on = |mode: &str| pooling[format!("pooling_mode_{mode}")] == true;
        let takes_first = is_on("cls_token") || pooling["pooling_mode"] == "cls";
        let takes_mean =
            is_on("mean_tokens") || pooling["pooling_mode"] == "mean" || pooling.is_null();
        let has_more = modules
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["type"].as_str().is_some_and(|it| it.ends_with("Dense")));
        if takes_first == takes_mean || is_on("max_tokens") || has_more {
            return Err(Error::config("this model can't be run here: it pools in another way than by the mean or the first token")
                .remedy("choose another, or serve this one and set `base_url`"));
        }
        let prompt = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| prompts["prompts"][name].as_str())
                .unwrap_or_default()
                .into()
        };
        Ok(Self {
            encoder: Encoder::load(
                folder,
                &config,
                &slot::weights(folder)?,
                extra(LENGTH)?["max_seq_length"].as_u64(),
            )?,
            takes_first,
            prompts: [prompt(&["query"]), prompt(&["document", "passage"])],
        })
    }
}

impl Embedder {
    pub fn embed(
        &self,
        cx: &Context,
        texts: &[String],
        are_queries: bool,
    ) -> Result<Vec<Vec<f32>>> {
        let prompt = &self.prompts[usize::from(!are_queries)];
        let inputs = texts
            .iter()
            .map(|text| format!("{prompt}{}", self.encoder.start_of(text.trim())).into());
        self.encoder.run(cx, inputs, |states, mask| match self.takes_first {
            true => states.i((.., 0)),
            // The sum has the mean's direction.
            false => mask.to_dtype(DType::F32)?.unsqueeze(1)?.matmul(states)?.squeeze(1),
        })
    }
}

impl Model for Judge {
    const FILES: (&[&str], &[&str]) = (&["tokenizer.json"], &[]);

    fn vet(folder: &Path) -> Result<()> {
        let config = encoder::config(folder)?;
        if config["architectures"][0]
            .as_str()
            .is_some_and(|it| it.ends_with("ForSequenceClassification"))
        {
            return Ok(());
        }
        Err(Error::config("this model is no cross-encoder")
            .remedy("name one, or leave `model` out for the default"))
    }

    fn load(folder: &Path) -> Result<Self> {
        Self::vet(folder)?;
        let (config, weights) = (encoder::config(folder)?, slot::weights(folder)?);
        let labels = config["id2label"].as_object().into_iter().flatten();
        let (outputs, width) =
            (labels.clone().count().max(1), config["hidden_size"].as_u64().unwrap_or(0) as usize);
        let mut entailing = labels.filter(|(_, name)| {
            name.as_str().is_some_and(|it| it.to_lowercase().starts_with("entail"))
        });
        let names = if config["model_type"] == "bert" {
            ["bert.pooler.dense", "classifier"]
        } else {
            ["classifier.dense", "classifier.out_proj"]
        };
        Ok(Self {
            encoder: Encoder::load(folder, &config, &weights, None)?,
            pooler: linear(width, width, weights.pp(names[0]))?,
            classifier: linear(width, outputs, weights.pp(names[1]))?,
            entailment: entailing
                .next()
                .and_then(|(id, _)| id.parse().ok())
                .filter(|id| *id < outputs),
            outputs,
        })
    }
}

impl Judge {
    pub fn rerank(&self, cx: &Context, query: &str, documents: &[String]) -> Result<Vec<f32>> {
        if self.outputs != 1 {
            return Err(Error::config("this model gives labels, and no score of relevance")
                .remedy("name a reranker"));
        }
        let logits =
            self.judge(cx, documents.iter().map(|document| (query, document.as_str())), 0)?;
        Ok(logits.into_iter().map(|logit| 1.0 / (1.0 + (-logit).exp())).collect())
    }

    /// By how surely each label follows from the text. The scores add up to 1.
    pub fn classify(&self, cx: &Context, text: &str, labels: &[String]) -> Result<Vec<f32>> {
        let entailment = self.entailment.ok_or_else(|| {
            Error::config("this model has no `entailment` label")
                .remedy("name one that was trained for inference (NLI)")
        })?;
        let claims = Vec::from_iter(labels.iter().map(|label| format!("This text is {label}.")));
        let logits =
            self.judge(cx, claims.iter().map(|claim| (text, claim.as_str())), entailment)?;
        let top = logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = logits.iter().map(|logit| (logit - top).exp()).sum();
        Ok(logits.into_iter().map(|logit| (logit - top).exp() / total).collect())
    }

    fn judge<'a>(
        &self,
        cx: &Context,
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
        output: usize,
    ) -> Result<Vec<f32>> {
        let start = |text: &str| self.encoder.start_of(text.trim()).to_owned();
        let inputs = pairs.map(|(first, second)| (start(first), start(second)).into());
        let rows = self.encoder.run(cx, inputs, |states, _| {
            self.classifier
                .forward(&self.pooler.forward(&states.i((.., 0))?.contiguous()?)?.tanh()?)
        })?;
        Ok(rows.into_iter().map(|row| row[output]).collect())
    }
}
