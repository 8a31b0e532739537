//! The key-value cache, and attention over it.
//!
//! Both are kept in strips of sixteen, so that scoring and mixing are the same small product.

use harness_hub::memory;
use harness_sdk::prelude::*;

use crate::shape::Shape;
use crate::vectors::{exp, in_parts, widely};

/// Room is made for this many tokens at a time.
const GROWTH: usize = 512;
const STRIP: usize = 16;
/// The queries that go over the cache together.
const TOGETHER: usize = 4;

type Strip = [f32; STRIP];

/// What the network has read of one conversation. Shortening `tokens` forgets the rest.
#[derive(Default)]
pub struct Cache {
    pub tokens: Vec<u32>,
    pub layers: Vec<Past>,
    room: usize,
}

/// One layer's.
pub struct Past(Vec<Head>);

#[derive(Clone)]
struct Head {
    /// By sixteen tokens, then by dimension.
    keys: Vec<Strip>,
    /// By sixteen dimensions, then by token.
    values: Vec<Vec<Strip>>,
}

impl Cache {
    pub fn make_room(&mut self, shape: &Shape, more: usize) -> Result<()> {
        let room = (self.tokens.len() + more).next_multiple_of(GROWTH);
        if room <= self.room {
            return Ok(());
        }
        let token_bytes = 2 * shape.layers * shape.kv_heads * shape.head_width * size_of::<f32>();
        memory::require(
            ((room - self.room) * token_bytes) as u64,
            "a conversation of this length",
        )?;
        let blank =
            Head { keys: Vec::new(), values: vec![Vec::new(); shape.head_width.div_ceil(STRIP)] };
        self.layers.resize_with(shape.layers, || Past(vec![blank.clone(); shape.kv_heads]));
        let grow = |strips: &mut Vec<Strip>, length: usize| {
            strips.reserve_exact(length - strips.len());
            strips.resize(length, [0.0; STRIP]);
        };
        for head in self.layers.iter_mut().flat_map(|past| &mut past.0) {
            grow(&mut head.keys, room / STRIP * shape.head_width);
            head.values.iter_mut().for_each(|values| grow(values, room));
        }
        self.room = room;
        Ok(())
    }
}

impl Past {
    /// Each is by token, then by head. The first token's place is `start`.
    pub fn put(&mut self, shape: &Shape, start: usize, keys: &[f32], values: &[f32]) {
        let width = shape.head_width;
        for (number, (key, value)) in keys.chunks(width).zip(values.chunks(width)).enumerate() {
            let (head, place) =
                (&mut self.0[number % shape.kv_heads], start + number / shape.kv_heads);
            for (strip, key) in head.keys[place / STRIP * width..].iter_mut().zip(key) {
                strip[place % STRIP] = *key;
            }
            for (strips, value) in head.values.iter_mut().zip(value.chunks(STRIP)) {
                strips[place][..value.len()].copy_from_slice(value);
            }
        }
    }

    /// What each query makes of the tokens up to its own, laid out as for [`Past::put`].
    pub fn attend(&self, shape: &Shape, start: usize, queries: &[f32]) -> Vec<f32> {
        let (width, sharing) = (shape.head_width, shape.heads / shape.kv_heads);
        // The queries that share a key head are numbered by token, then among themselves.
        let count = queries.len() / width / shape.kv_heads;
        let offset = |head: usize, number: usize| {
            (number / sharing * shape.heads + head * sharing + number % sharing) * width
        };
        let groups = count.div_ceil(TOGETHER);
        let mut mixed = vec![0.0; shape.kv_heads * groups * TOGETHER * width];
        in_parts(&mut mixed, TOGETHER * width, |part, outputs| {
            let (head, first) = (part / groups, part % groups * TOGETHER);
            // A group that is not full repeats its last.
            let numbers = std::array::from_fn(|at| (first + at).min(count - 1));
            let own = numbers.map(|number| &queries[offset(head, number)..][..width]);
            let seen = numbers.map(|number| start + number / sharing + 1);
            widely(
                #[inline(always)]
                || self.0[head].attend(own, seen, shape.attention_scale as f32, outputs),
            );
        });
        let mut outputs = vec![0.0; queries.len()];
        for (head, mixed) in mixed.chunks(groups * TOGETHER * width).enumerate() {
            for (number, output) in mixed.chunks(width).take(count).enumerate() {
                outputs[offset(head, number)..][..width].copy_from_slice(output);
            }
        }
        outputs
    }
}

impl Head {
    /// `seen` is how many tokens each query may look at, the most last.
    #[inline(always)]
    fn attend(
        &self,
        queries: [&[f32]; TOGETHER],
        seen: [usize; TOGETHER],
        scale: f32,
        outputs: &mut [f32],
    ) {
        let (width, most) = (queries[0].len(), seen[TOGETHER - 1]);
        let mut scores = [(); TOGETHER].map(|()| Vec::<Strip>::with_capacity(most.div_ceil(STRIP)));
        for keys in self.keys.chunks(width).take(most.div_ceil(STRIP)) {
            for (scores, strip) in scores.iter_mut().zip(multiply(queries, keys)) {
                scores.push(strip);
            }
        }
        let mut totals = [0.0; TOGETHER];
        for ((scores, seen), total) in scores.iter_mut().zip(seen).zip(&mut totals) {
            *total = weigh(scores, seen, scale);
        }
        let weights = scores.each_ref().map(|scores| scores.as_flattened());
        for (number, values) in self.values.iter().enumerate() {
            let mixed = multiply(weights, &values[..most]);
            for ((output, strip), total) in outputs.chunks_mut(width).zip(mixed).zip(totals) {
                for (output, value) in output[number * STRIP..].iter_mut().zip(strip) {
                    *output = value / total;
                }
            }
        }
    }
}

/// The softmax of the first `seen`, but for the division by the sum that it gives. The rest become 0.
#[inline(always)]
fn weigh(scores: &mut [Strip], seen: usize, scale: f32) -> f32 {
    scores.as_flattened_mut()[seen..].fill(f32::MIN);
    let (mut tops, mut sums) = ([f32::MIN; STRIP], [0.0; STRIP]);
    for strip in scores.iter() {
        for (top, score) in tops.iter_mut().zip(strip) {
            *top = if *score > *top { *score } else { *top };
        }
    }
    let top = tops.into_iter().fold(f32::MIN, f32::max);
    for score in scores.as_flattened_mut() {
        // So small a weight counts for nothing, and would make the products subnormal and slow.
        let below = (*score - top) * scale;
        *score = if below < -40.0 { 0.0 } else { exp(below) };
    }
    for strip in scores.iter() {
        for (sum, weight) in sums.iter_mut().zip(strip) {
            *sum += weight;
        }
    }
    sums.iter().sum()
}

/// For each row, the sum of `strips`, each times that row's number for it.
#[inline(always)]
fn multiply(rows: [&[f32]; TOGETHER], strips: &[Strip]) -> [Strip; TOGETHER] {
    let [first, second, third, fourth] = rows;
    let mut sums = [[0.0; STRIP]; TOGETHER];
    for ((((strip, a), b), c), d) in strips.iter().zip(first).zip(second).zip(third).zip(fourth) {
        for (sum, factor) in sums.iter_mut().zip([a, b, c, d]) {
            for (sum, value) in sum.iter_mut().zip(strip) {
                *sum = value.mul_add(*factor, *sum);
            }
        }
    }
    sums
}
