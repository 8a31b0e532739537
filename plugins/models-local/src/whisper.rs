//! Speech to text with Whisper, greedily and half a minute at a time.

use std::path::Path;

use candle_core::{Device, IndexOp, Tensor};
use candle_transformers::models::whisper::{
    self, Config, N_FFT, N_FRAMES, N_SAMPLES, SAMPLE_RATE, audio, model,
};
use harness_hub::Progress;
use harness_sdk::prelude::*;
use harness_sound::Sound;
use tokenizers::Tokenizer;

use crate::slot::{self, Model, failed};

const GENERATION: &str = "generation_config.json";
const SIZES: [&str; 6] = [
    "d_model",
    "num_mel_bins",
    "max_source_positions",
    "max_target_positions",
    "encoder_attention_heads",
    "decoder_attention_heads",
];
/// A window ends in the quietest fifth of a second of its last eight, so that no word is cut.
const SEARCHED: usize = 8 * SAMPLE_RATE;
const PAUSE: usize = SAMPLE_RATE / 5;
/// Whisper makes up words for a window in which no sample is louder.
const SILENCE: f32 = 0.002;

pub struct Whisper {
    model: model::Whisper,
    tokenizer: Tokenizer,
    filters: Vec<f32>,
    /// Each code with its token. An English-only model has none.
    languages: Vec<(String, u32)>,
}

impl Model for Whisper {
    const FILES: (&[&str], &[&str]) = (&["tokenizer.json", GENERATION], &[]);

    fn vet(folder: &Path) -> Result<()> {
        let config = harness_hub::json(folder, "config.json")?;
        if config["model_type"] == "whisper" {
            return slot::check_sizes(&config, &SIZES);
        }
        Err(Error::config("this model is not Whisper")
            .remedy("name one such as `openai/whisper-small`"))
    }

    fn load(folder: &Path) -> Result<Self> {
        Self::vet(folder)?;
        let config = Config::deserialize(harness_hub::json(folder, "config.json")?)?;
        let generation = harness_hub::json(folder, GENERATION)?;
        let languages = generation["lang_to_id"].as_object().into_iter().flatten();
        let languages = languages.filter_map(|(mark, id)| {
            Some((mark.trim_matches(['<', '|', '>']).into(), id.as_u64()? as u32))
        });
        let model = model::Whisper::load(&slot::weights(folder)?, config)?;
        let filters = mel_filters(model.config.num_mel_bins);
        Ok(Self {
            model,
            tokenizer: slot::tokenizer(folder)?,
            filters,
            languages: languages.collect(),
        })
    }
}

impl Whisper {
    pub fn transcribe(&mut self, cx: &Context, sound: &Sound, language: &str) -> Result<String> {
        let mut language = self.language(language)?;
        let mut progress = Progress::new(cx, "transcribing".into(), sound.samples.len() as u64);
        let (mut left, mut said) = (sound.samples.as_slice(), String::new());
        while !left.is_empty() {
            let window;
            (window, left) = left.split_at(window_end(left));
            if window.iter().any(|sample| sample.abs() > SILENCE) {
                said += &self.hear(cx, window, &mut language)?;
            }
            progress.advance_blocking(window.len() as u64);
        }
        Ok(said)
    }

    /// `en-US` counts as `en`.
    fn language(&self, given: &str) -> Result<Option<u32>> {
        let code = given.split(['-', '_']).next().unwrap_or_default().to_lowercase();
        match self.languages.iter().find(|(known, _)| *known == code) {
            None if code.is_empty() || code == "en" => Ok(None),
            None => {
                Err(Error::new(code::INVALID, format!("the model knows no language `{given:.20}`"))
                    .remedy("give a code such as `de`, or none"))
            }
            Some((_, token)) => Ok(Some(*token)),
        }
    }

    /// The first window with speech settles the language.
    fn hear(&mut self, cx: &Context, window: &[f32], language: &mut Option<u32>) -> Result<String> {
        let mut padded = window.to_vec();
        padded.resize(N_SAMPLES, 0.0);
        let (mel, bands) = (
            audio::pcm_to_mel(&self.model.config, &padded, &self.filters),
            self.model.config.num_mel_bins,
        );
        let frames = mel.len() / bands;
        let mel =
            Tensor::from_vec(mel, (1, bands, frames), &Device::Cpu)?.narrow(2, 0, N_FRAMES)?;
        let heard = self.model.encoder.forward(&mel, true)?;

        let (mut tokens, end) =
            (vec![self.token(whisper::SOT_TOKEN)?], self.token(whisper::EOT_TOKEN)?);
        let first = self.predict(&tokens, &heard)?;
        let logit = |token: u32| first.get(token as usize).copied().unwrap_or(f32::MIN);
        let likeliest = self
            .languages
            .iter()
            .map(|(_, token)| *token)
            .max_by(|one, other| logit(*one).total_cmp(&logit(*other)));
        *language = language.or(likeliest);
        if let Some(language) = language {
            tokens.extend([*language, self.token(whisper::TRANSCRIBE_TOKEN)?]);
        }
        tokens.push(self.token(whisper::NO_TIMESTAMPS_TOKEN)?);
        let start = tokens.len();
        while tokens.len() < self.model.config.max_target_positions {
            slot::go_on(cx)?;
            // All that follows the end's token is a control token.
            let logits = (0..=end).zip(self.predict(&tokens, &heard)?);
            let allowed = logits.filter(|(token, _)| {
                self.model.config.suppress_tokens.binary_search(token).is_err()
            });
            match allowed.max_by(|one, other| one.1.total_cmp(&other.1)) {
                Some((token, _)) if token != end => tokens.push(token),
                _ => break,
            }
        }
        self.tokenizer.decode(&tokens[start..], true).map_err(failed)
    }

    fn predict(&mut self, tokens: &[u32], heard: &Tensor) -> Result<Vec<f32>> {
        let (decoder, is_new) = (&mut self.model.decoder, tokens.len() == 1);
        let states =
            decoder.forward(&Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?, heard, is_new)?;
        Ok(decoder.final_linear(&states.i((.., tokens.len() - 1..))?)?.flatten_all()?.to_vec1()?)
    }

    fn token(&self, text: &str) -> Result<u32> {
        self.tokenizer
            .token_to_id(text)
            .ok_or_else(|| Error::failed(format!("the model's tokenizer lacks {text}")))
    }
}

fn window_end(samples: &[f32]) -> usize {
    if samples.len() <= N_SAMPLES {
        return samples.len();
    }
    let energy =
        |start: &usize| samples[*start..start + PAUSE].iter().map(|it| it * it).sum::<f32>();
    let starts = (N_SAMPLES - SEARCHED..N_SAMPLES - PAUSE).step_by(PAUSE / 4);
    starts
        .min_by(|one, other| energy(one).total_cmp(&energy(other)))
        .map_or(N_SAMPLES, |start| start + PAUSE / 2)
}

/// Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz. A row for each band.
fn mel_filters(bands: usize) -> Vec<f32> {
    let step = 6.4_f64.ln() / 27.0;
    let top = 15.0 + (SAMPLE_RATE as f64 / 2000.0).ln() / step;
    let edge = |number: usize| match top * number as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * ((mel - 15.0) * step).exp(),
    };
    let row = |band: usize| {
        let [low, peak, high] = [band, band + 1, band + 2].map(edge);
        (0..=N_FFT / 2).map(move |bin| {
            let hertz = (bin * SAMPLE_RATE) as f64 / N_FFT as f64;
            let height = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
            (height.max(0.0) * 2.0 / (high - low)) as f32
        })
    };
    (0..bands).flat_map(row).collect()
}
