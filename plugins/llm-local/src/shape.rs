//! A model's dimensions, from `config.json` or from a GGUF file's head.

use candle_core::quantized::gguf_file::Content;
use harness_sdk::prelude::*;

const KINDS: [&str; 5] = ["llama", "granite", "granitemoehybrid", "qwen2", "qwen3"];

pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub window: usize,
    pub epsilon: f32,
    pub rope_base: f64,
    /// Positions rotate neighbours, and not a head's two halves. GGUF has it so for some kinds.
    pub rotates_neighbours: bool,
    pub attention_scale: f64,
    pub embedding_scale: f64,
    pub residual_scale: f64,
    pub logit_divisor: f64,
}

impl Shape {
    pub fn of_config(config: &Value) -> Result<Self> {
        check_kind(config["model_type"].as_str().unwrap_or("unnamed"))?;
        let kinds = config["layer_types"].as_array().into_iter().flatten();
        let rope = ["rope_scaling", "rope_parameters"]
            .map(|key| &config[key])
            .into_iter()
            .find(|it| it.is_object());
        let rope_kind = rope.and_then(|it| it["rope_type"].as_str().or(it["type"].as_str()));
        for (has, what) in [
            (
                kinds
                    .filter_map(Value::as_str)
                    .any(|it| !["attention", "full_attention"].contains(&it)),
                "Mamba or sliding layers",
            ),
            (config["num_local_experts"].as_u64() > Some(0), "experts"),
            (rope_kind.is_some_and(|kind| kind != "default"), "scaled positions"),
            (
                config["position_embedding_type"].as_str().is_some_and(|it| it != "rope"),
                "no rotary positions",
            ),
            (
                config["hidden_act"].as_str().is_some_and(|it| it != "silu"),
                "another activation than SiLU",
            ),
            (config["quantization_config"].is_object(), "weights quantised for another runtime"),
        ] {
            if has {
                return Err(unsupported(&format!("it has {what}")));
            }
        }
        let number = |key: &str| config[key].as_f64().or_else(|| rope?[key].as_f64());
        Self::new(false, |key| number(key.0).or_else(|| number(key.2)))
    }

    pub fn of_gguf(content: &Content) -> Result<Self> {
        let text = |key: &str| content.metadata.get(key).and_then(|it| it.to_string().ok());
        let kind = text("general.architecture").map_or("unnamed", String::as_str);
        check_kind(kind)?;
        let number = |key: &str| {
            let value = content.metadata.get(&format!("{kind}.{key}"))?;
            // Some converters give one count for each layer.
            let value = value.to_vec().ok().and_then(|all| all.first()).unwrap_or(value);
            let whole =
                || value.to_u64().ok().or(value.to_i32().ok().and_then(|it| it.try_into().ok()));
            value.to_f32().ok().map(f64::from).or_else(|| whole().map(|it| it as f64))
        };
        let is_scaled = text(&format!("{kind}.rope.scaling.type")).is_some_and(|it| it != "none");
        if number("expert_count") > Some(0.0)
            || is_scaled
            || content.tensor_infos.contains_key("rope_freqs.weight")
        {
            return Err(unsupported("it has experts or scaled positions"));
        }
        Self::new(!kind.starts_with("qwen"), |key| number(key.1))
    }

    /// Each key is the name in `config.json`, in GGUF, and another in `config.json`.
    fn new(
        rotates_neighbours: bool,
        get: impl Fn((&str, &str, &str)) -> Option<f64>,
    ) -> Result<Self> {
        let count = |key: (&str, &str, &str), usual: Option<usize>| {
            let given =
                get(key).map(|it| it as usize).or(usual).filter(|it| (1..=1 << 24).contains(it));
            given.ok_or_else(|| Error::failed(format!("its `{}` is missing or absurd", key.0)))
        };
        let scale = |config, gguf| get((config, gguf, "")).filter(|it| *it > 0.0);
        let width = count(("hidden_size", "embedding_length", ""), None)?;
        let heads = count(("num_attention_heads", "attention.head_count", ""), None)?;
        let kv_heads = count(("num_key_value_heads", "attention.head_count_kv", ""), Some(heads))?;
        let head_width = count(("head_dim", "attention.key_length", ""), Some(width / heads))?;
        if heads % kv_heads != 0 || head_width % 2 != 0 {
            return Err(Error::failed("its heads do not divide evenly"));
        }
        Ok(Self {
            layers: count(("num_hidden_layers", "block_count", ""), None)?,
            hidden: count(
                ("shared_intermediate_size", "feed_forward_length", "intermediate_size"),
                None,
            )?,
            window: count(("max_position_embeddings", "context_length", ""), None)?,
            epsilon: scale("rms_norm_eps", "attention.layer_norm_rms_epsilon").unwrap_or(1e-5)
                as f32,
            rope_base: scale("rope_theta", "rope.freq_base").unwrap_or(10_000.0),
            attention_scale: scale("attention_multiplier", "attention.scale")
                .unwrap_or((head_width as f64).powf(-0.5)),
            embedding_scale: scale("embedding_multiplier", "embedding_scale").unwrap_or(1.0),
            residual_scale: scale("residual_multiplier", "residual_scale").unwrap_or(1.0),
            logit_divisor: scale("logits_scaling", "logit_scale").unwrap_or(1.0),
            width,
            heads,
            kv_heads,
            head_width,
            rotates_neighbours,
        })
    }

    /// About how many bytes its weights take at 8 bits.
    pub fn quantised_bytes(&self, vocabulary: u64) -> u64 {
        let attention = 2.0 * (self.heads + self.kv_heads) as f64 * self.head_width as f64;
        let rows = self.layers as f64 * (attention + 3.0 * self.hidden as f64) + vocabulary as f64;
        (rows * self.width as f64 * 34.0 / 32.0) as u64
    }
}

fn check_kind(kind: &str) -> Result<()> {
    if KINDS.contains(&kind) {
        Ok(())
    } else {
        Err(unsupported(&format!("its architecture is `{kind:.40}`")))
    }
}

pub fn unsupported(why: &str) -> Error {
    Error::config(format!("this model can't be run here: {why}")).remedy(
        "use a dense Granite, SmolLM2, Qwen2 or Qwen3 chat model, or serve this one with llama.cpp and \
         pass `--provider llama.cpp`",
    )
}
