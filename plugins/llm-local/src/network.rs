//! The decoder that Llama, Granite and Qwen share.

use candle_core::quantized::QTensor;
use candle_core::{Device, Tensor};
use candle_nn::ops::rms_norm;
use harness_sdk::prelude::*;

use crate::attention::{Cache, Past};
use crate::matrix::Matrix;
use crate::shape::{Shape, unsupported};
use crate::vectors;
use crate::weights::Tensors;

pub struct Network {
    pub shape: Shape,
    /// How many tokens it knows.
    pub vocabulary: usize,
    embedding: Matrix,
    layers: Vec<Layer>,
    norm: Tensor,
    output: Matrix,
}

struct Layer {
    attention_norm: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    /// For queries and for keys.
    head_norms: Option<(Tensor, Tensor)>,
    output: Linear,
    norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Linear {
    weight: Matrix,
    bias: Option<Tensor>,
}

/// Hands out each tensor once, if it has the right size.
struct Stock(Tensors);

impl Network {
    pub fn new(shape: Shape, tensors: Tensors) -> Result<Self> {
        let vocabulary = tensors
            .get("token_embd.weight")
            .and_then(|it| it.shape().dims().first().copied())
            .unwrap_or(0);
        let mut stock = Stock(tensors);
        let embedding = Matrix::new(stock.take("token_embd.weight", &[vocabulary, shape.width])?)?;
        let output = match stock.0.contains_key("output.weight") {
            true => Matrix::new(stock.take("output.weight", &[vocabulary, shape.width])?)?,
            false => embedding.clone(),
        };
        let layers = (0..shape.layers)
            .map(|number| Layer::new(&shape, &mut stock, number))
            .collect::<Result<_>>()?;
        let norm = stock.vector("output_norm.weight", shape.width)?;
        if let Some(name) = stock.0.keys().min() {
            return Err(unsupported(&format!("it has a tensor `{name:.100}`")));
        }
        Ok(Self { shape, vocabulary, embedding, layers, norm, output })
    }

    /// Takes `tokens` in after those of `cache`. With `predicts`, it gives the logits of the next.
    pub fn read(
        &self,
        tokens: &[u32],
        cache: &mut Cache,
        predicts: bool,
        is_unwanted: impl Fn() -> bool,
    ) -> Result<Vec<f32>> {
        let shape = &self.shape;
        cache.make_room(shape, tokens.len())?;
        let turns = self.turns(cache.tokens.len(), tokens.len());
        let mut state = (self.embedding.rows(tokens)? * shape.embedding_scale)?;
        for (number, (layer, past)) in self.layers.iter().zip(&mut cache.layers).enumerate() {
            if is_unwanted() {
                return Err(Error::cancelled());
            }
            // Nothing reads the last layer's output but the prediction.
            let wanted = if number + 1 < shape.layers { tokens.len() } else { predicts.into() };
            state = layer.apply(shape, &state, &turns, past, cache.tokens.len(), wanted)?;
        }
        cache.tokens.extend(tokens);
        if !predicts {
            return Ok(Vec::new());
        }
        let logits = self.output.apply(&rms_norm(&state, &self.norm, shape.epsilon)?)?;
        numbers(&(logits / shape.logit_divisor)?)
    }

    /// The sine and cosine by which each of these positions turns each pair of a head.
    fn turns(&self, start: usize, count: usize) -> Vec<(f32, f32)> {
        let half = self.shape.head_width / 2;
        let speeds = Vec::from_iter(
            (0..half).map(|at| self.shape.rope_base.powf(-(at as f64) / half as f64)),
        );
        let angles = (start..start + count)
            .flat_map(|position| speeds.iter().map(move |speed| position as f64 * speed));
        angles.map(|angle| (angle.sin() as f32, angle.cos() as f32)).collect()
    }
}

impl Layer {
    fn new(shape: &Shape, stock: &mut Stock, number: usize) -> Result<Self> {
        let Shape { width, hidden, head_width, .. } = *shape;
        let (queries, keys) = (shape.heads * head_width, shape.kv_heads * head_width);
        let name = |part: &str| format!("blk.{number}.{part}");
        let head_norms = match stock.0.contains_key(&name("attn_q_norm.weight")) {
            true => Some((
                stock.vector(&name("attn_q_norm.weight"), head_width)?,
                stock.vector(&name("attn_k_norm.weight"), head_width)?,
            )),
            false => None,
        };
        Ok(Self {
            attention_norm: stock.vector(&name("attn_norm.weight"), width)?,
            query: stock.linear(&name("attn_q"), queries, width)?,
            key: stock.linear(&name("attn_k"), keys, width)?,
            value: stock.linear(&name("attn_v"), keys, width)?,
            head_norms,
            output: stock.linear(&name("attn_output"), width, queries)?,
            norm: stock.vector(&name("ffn_norm.weight"), width)?,
            gate: stock.linear(&name("ffn_gate"), hidden, width)?,
            up: stock.linear(&name("ffn_up"), hidden, width)?,
            down: stock.linear(&name("ffn_down"), width, hidden)?,
        })
    }

    /// Adds every row of `state` to `past`, from `start` on. It gives the new state of the last `wanted`.
    fn apply(
        &self,
        shape: &Shape,
        state: &Tensor,
        turns: &[(f32, f32)],
        past: &mut Past,
        start: usize,
        wanted: usize,
    ) -> Result<Tensor> {
        let (normed, norms) =
            (rms_norm(state, &self.attention_norm, shape.epsilon)?, self.head_norms.as_ref());
        let keys = turned(shape, self.key.apply(&normed)?, norms.map(|it| &it.1), turns)?;
        past.put(shape, start, &keys, &numbers(&self.value.apply(&normed)?)?);
        if wanted == 0 {
            return Ok(state.clone());
        }
        let skipped = state.dim(0)? - wanted;
        let (state, normed) =
            (state.narrow(0, skipped, wanted)?, normed.narrow(0, skipped, wanted)?);
        let turns = &turns[skipped * shape.head_width / 2..];
        let queries = turned(shape, self.query.apply(&normed)?, norms.map(|it| &it.0), turns)?;
        let rows = |numbers| Tensor::from_vec(numbers, (wanted, ()), &Device::Cpu);
        let attended = rows(past.attend(shape, start + skipped, &queries))?;
        let state = (state + (self.output.apply(&attended)? * shape.residual_scale)?)?;
        let normed = rms_norm(&state, &self.norm, shape.epsilon)?;
        let mut gated = numbers(&self.gate.apply(&normed)?)?;
        vectors::gate(&mut gated, &numbers(&self.up.apply(&normed)?)?);
        Ok((state + (self.down.apply(&rows(gated)?)? * shape.residual_scale)?)?)
    }
}

/// Each head of each row, normed if the model does that, and turned by the row's position.
fn turned(
    shape: &Shape,
    rows: Tensor,
    norm: Option<&Tensor>,
    turns: &[(f32, f32)],
) -> Result<Vec<f32>> {
    let (row_width, half) = (rows.dim(1)?, shape.head_width / 2);
    let mut all = match norm {
        Some(norm) => {
            numbers(&rms_norm(&rows.reshape(((), shape.head_width))?, norm, shape.epsilon)?)?
        }
        None => numbers(&rows)?,
    };
    let (stride, apart) = if shape.rotates_neighbours { (2, 1) } else { (1, half) };
    for (row, turns) in all.chunks_mut(row_width).zip(turns.chunks(half)) {
        for head in row.chunks_mut(shape.head_width) {
            for (at, (sine, cosine)) in (0..).step_by(stride).zip(turns) {
                let (one, other) = (head[at], head[at + apart]);
                (head[at], head[at + apart]) =
                    (one * cosine - other * sine, one * sine + other * cosine);
            }
        }
    }
    Ok(all)
}

fn numbers(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

impl Linear {
    fn apply(&self, rows: &Tensor) -> candle_core::Result<Tensor> {
        let product = self.weight.apply(rows)?;
        self.bias.as_ref().map_or(Ok(product.clone()), |bias| product.broadcast_add(bias))
    }
}

impl Stock {
    fn take(&mut self, name: &str, size: &[usize]) -> Result<QTensor> {
        let tensor = self
            .0
            .remove(name)
            .ok_or_else(|| Error::failed(format!("it lacks the tensor `{name}`")))?;
        if tensor.shape().dims() != size {
            return Err(Error::failed(format!(
                "its tensor `{name}` is {:?}, and should be {size:?}",
                tensor.shape()
            )));
        }
        Ok(tensor)
    }

    fn vector(&mut self, name: &str, length: usize) -> Result<Tensor> {
        Ok(self.take(name, &[length])?.dequantize(&Device::Cpu)?)
    }

    fn linear(&mut self, name: &str, rows: usize, columns: usize) -> Result<Linear> {
        let weight = Matrix::new(self.take(&format!("{name}.weight"), &[rows, columns])?)?;
        let bias = format!("{name}.bias");
        Ok(Linear {
            weight,
            bias: self.0.contains_key(&bias).then(|| self.vector(&bias, rows)).transpose()?,
        })
    }
}
