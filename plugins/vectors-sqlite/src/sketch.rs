//! A vector at a byte a number, with a bound on the error. A search scans these, and needs the whole
//! vector only of those that the bound can't rule out. So it reads a quarter of the bytes, and is exact.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The id, the scale and the error, before the codes.
const HEAD_BYTES: usize = 16;
/// No partial sum can overflow: that would take a vector of over 250,000 numbers.
const QUERY_SCALE: f32 = 32_000.0;
/// For the rounding of floats.
const MARGIN: f32 = 1e-4;

pub fn size(dimensions: u32) -> usize {
    HEAD_BYTES + dimensions as usize
}

pub fn id(sketch: &[u8]) -> i64 {
    i64::from_le_bytes(sketch.first_chunk().copied().unwrap_or_default())
}

pub fn append(sketches: &mut Vec<u8>, id: i64, vector: &[f32]) {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |most, it| most.max(it.abs()));
    let scale = largest / 127.0;
    sketches.extend(id.to_le_bytes());
    sketches.extend([scale, error(vector, scale)].map(f32::to_le_bytes).as_flattened());
    sketches.extend(vector.iter().map(|it| (it / scale).round() as i8 as u8));
}

/// The length of what rounding to multiples of `scale` loses.
fn error(vector: &[f32], scale: f32) -> f32 {
    vector.iter().map(|it| (it - (it / scale).round() * scale).powi(2)).sum::<f32>().sqrt()
}

/// Keeps whatever may be among the `limit` nearest.
pub struct Sieve {
    query: Vec<i16>,
    query_error: f32,
    limit: usize,
    /// The highest lower bounds, in millionths.
    floors: BinaryHeap<Reverse<i32>>,
    /// Ids, with upper bounds.
    kept: Vec<(i64, i32)>,
}

impl Sieve {
    pub fn new(query: &[f32], limit: usize) -> Self {
        Self {
            query: query.iter().map(|it| (it * QUERY_SCALE).round() as i16).collect(),
            query_error: error(query, 1.0 / QUERY_SCALE),
            limit,
            floors: BinaryHeap::new(),
            kept: Vec::new(),
        }
    }

    pub fn scan(&mut self, sketches: &[u8]) {
        for sketch in sketches.chunks_exact(HEAD_BYTES + self.query.len()) {
            let (head, codes) = sketch.split_at(HEAD_BYTES);
            let [scale, error] = [2, 3].map(|at| f32::from_le_bytes(head.as_chunks().0[at]));
            let products = codes
                .iter()
                .zip(&self.query)
                .map(|(code, it)| i32::from(*code as i8) * i32::from(*it));
            let estimate = products.fold(0, i32::wrapping_add) as f32 * scale / QUERY_SCALE;
            let slack = (error + self.query_error * (1.0 + error)) * 1.01 + MARGIN;
            let [low, high] = [estimate - slack, estimate + slack].map(|it| (it * 1e6) as i32);
            if high >= self.floor() {
                self.kept.push((id(head), high));
                self.floors.push(Reverse(low));
                if self.floors.len() > self.limit {
                    self.floors.pop();
                }
            }
        }
    }

    fn floor(&self) -> i32 {
        self.floors
            .peek()
            .filter(|_| self.floors.len() == self.limit)
            .map_or(i32::MIN, |floor| floor.0)
    }

    /// The ids, each with the most that its cosine can be, highest first.
    pub fn candidates(mut self) -> impl Iterator<Item = (i64, f32)> {
        let floor = self.floor();
        self.kept.retain(|(_, high)| *high >= floor);
        self.kept.sort_unstable_by_key(|(_, high)| Reverse(*high));
        self.kept.into_iter().map(|(id, high)| (id, high as f32 / 1e6))
    }
}
