//! 8-bit products for AVX2. Candle has tiled ones for VNNI and NEON, but here takes a row at a time.
//!
//! Eight rows are interleaved four bytes at a time, so that each lane sums for one of them and
//! nothing is added across lanes.

use std::arch::x86_64::{__m256, __m256i};

use candle_core::quantized::{GgmlDType, QTensor};
use half::f16;
use pulp::cast;
use pulp::x86::V3;

use crate::vectors::in_parts;

const LANES: usize = 8;
/// The columns that share a scale.
const BLOCK: usize = 32;
/// As GGUF stores one: the scale, then a byte a column.
const BLOCK_BYTES: usize = 2 + BLOCK;
/// A thread takes this many rows at a time.
const PART_ROWS: usize = 8 * LANES;
/// As many inputs as the registers have room for.
const TOGETHER: usize = 4;

pub struct Tiled {
    simd: V3,
    /// By eight rows, then by block.
    tiles: Vec<Tile>,
    /// In a row.
    blocks: usize,
}

struct Tile {
    scales: [f32; LANES],
    quads: [[[u8; 4]; LANES]; BLOCK / 4],
}

/// A block of one input.
struct Quantised {
    scale: f32,
    quads: [i32; BLOCK / 4],
}

impl Tiled {
    /// `None` where candle does as well, or these weights do not fit.
    pub fn new(weights: &QTensor) -> candle_core::Result<Option<Self>> {
        let (rows, columns) = weights.shape().dims2()?;
        let has_vnni =
            is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni");
        // Candle's own tiles need rows of whole superblocks.
        let is_wanted = !(has_vnni && columns % 256 == 0) && weights.dtype() == GgmlDType::Q8_0;
        let Some(simd) = V3::try_new().filter(|_| is_wanted && rows % LANES == 0) else {
            return Ok(None);
        };
        let (bytes, blocks) = (weights.data()?, columns / BLOCK);
        let stored = bytes.as_chunks::<BLOCK_BYTES>().0;
        let tile = |number: usize| {
            let of =
                |lane: usize| &stored[(number / blocks * LANES + lane) * blocks + number % blocks];
            let scales =
                std::array::from_fn(|lane| f16::from_le_bytes([of(lane)[0], of(lane)[1]]).to_f32());
            let mut quads = [[[0; 4]; LANES]; BLOCK / 4];
            for lane in 0..LANES {
                for (quad, bytes) in quads.iter_mut().zip(of(lane)[2..].as_chunks().0) {
                    quad[lane] = *bytes;
                }
            }
            Tile { scales, quads }
        };
        Ok(Some(Self { simd, tiles: (0..rows / LANES * blocks).map(tile).collect(), blocks }))
    }

    pub fn row(&self, number: usize) -> impl Iterator<Item = f32> {
        let (tiles, lane) =
            (&self.tiles[number / LANES * self.blocks..][..self.blocks], number % LANES);
        tiles.iter().flat_map(move |tile| {
            let bytes = tile.quads.iter().flat_map(move |quad| quad[lane]);
            bytes.map(move |byte| f32::from(byte as i8) * tile.scales[lane])
        })
    }

    /// Takes whole inputs, one after another, and gives their outputs likewise.
    pub fn apply(&self, inputs: &[f32]) -> Vec<f32> {
        let Self { simd, tiles, blocks } = self;
        let inputs = simd.vectorize(
            #[inline(always)]
            || quantise(*simd, inputs),
        );
        let (count, rows) = (inputs.len() / blocks, tiles.len() / blocks * LANES);
        // By eight rows, then by input.
        let mut products = vec![0.0; rows * count];
        in_parts(&mut products, PART_ROWS * count, |number, part| {
            let strips = tiles[number * PART_ROWS / LANES * blocks..].chunks(*blocks);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (strip, outputs) in strips.zip(part.as_chunks_mut().0.chunks_mut(count)) {
                        multiply_all(*simd, strip, &inputs, outputs);
                    }
                },
            );
        });
        if count == 1 {
            return products;
        }
        let mut outputs = Vec::with_capacity(products.len());
        for input in 0..count {
            let own = products.as_chunks::<LANES>().0[input..].iter().step_by(count);
            own.for_each(|eight| outputs.extend_from_slice(eight));
        }
        outputs
    }
}

#[inline(always)]
fn quantise(V3 { avx, avx2, .. }: V3, inputs: &[f32]) -> Vec<Quantised> {
    let mut all = Vec::with_capacity(inputs.len() / BLOCK);
    for block in inputs.as_chunks::<BLOCK>().0 {
        // Without the sign, the order of the bits is that of the numbers, and NaN is the largest.
        let mut largest = 0;
        for value in block {
            largest = largest.max(value.abs().to_bits());
        }
        let scale = f32::from_bits(largest) / 127.0;
        let factor = avx._mm256_set1_ps(1.0 / scale.max(f32::MIN_POSITIVE));
        let mut wide: [__m256i; 4] = cast(*block);
        for eight in &mut wide {
            *eight = avx._mm256_cvtps_epi32(avx._mm256_mul_ps(cast(*eight), factor));
        }
        let halves =
            (avx2._mm256_packs_epi32(wide[0], wide[1]), avx2._mm256_packs_epi32(wide[2], wide[3]));
        // Packing works within each half of a register, which this undoes.
        let order = cast([0, 4, 1, 5, 2, 6, 3, 7_i32]);
        let bytes =
            avx2._mm256_permutevar8x32_epi32(avx2._mm256_packs_epi16(halves.0, halves.1), order);
        all.push(Quantised { scale, quads: cast(bytes) });
    }
    all
}

#[inline(always)]
fn multiply_all(simd: V3, strip: &[Tile], inputs: &[Quantised], outputs: &mut [[f32; LANES]]) {
    let (groups, rest) = outputs.as_chunks_mut::<TOGETHER>();
    let (grouped, single) = inputs.split_at(groups.len() * TOGETHER * strip.len());
    for (outputs, inputs) in groups.iter_mut().zip(grouped.chunks(TOGETHER * strip.len())) {
        *outputs = multiply(simd, strip, inputs);
    }
    for (output, input) in rest.iter_mut().zip(single.chunks(strip.len())) {
        [*output] = multiply(simd, strip, input);
    }
}

#[inline(always)]
fn multiply<const N: usize>(simd: V3, strip: &[Tile], inputs: &[Quantised]) -> [[f32; LANES]; N] {
    let V3 { avx, avx2, fma, .. } = simd;
    let (ones, mut totals) = (avx._mm256_set1_epi16(1), [avx._mm256_setzero_ps(); N]);
    let inputs: [&[Quantised]; N] =
        std::array::from_fn(|number| &inputs[number * strip.len()..][..strip.len()]);
    for (at, tile) in strip.iter().enumerate() {
        let mut sums = [avx._mm256_setzero_si256(); N];
        for (place, quad) in tile.quads.iter().enumerate() {
            // The instruction takes one side unsigned, so the weights' signs move to the input.
            let weights: __m256i = cast(*quad);
            let sizes = avx2._mm256_abs_epi8(weights);
            for (sum, input) in sums.iter_mut().zip(inputs) {
                let signed =
                    avx2._mm256_sign_epi8(avx._mm256_set1_epi32(input[at].quads[place]), weights);
                let quads = avx2._mm256_madd_epi16(avx2._mm256_maddubs_epi16(sizes, signed), ones);
                *sum = avx2._mm256_add_epi32(*sum, quads);
            }
        }
        let scales = cast(tile.scales);
        for ((total, sum), input) in totals.iter_mut().zip(sums).zip(inputs) {
            let scales = avx._mm256_mul_ps(scales, avx._mm256_set1_ps(input[at].scale));
            *total = fma._mm256_fmadd_ps(avx._mm256_cvtepi32_ps(sum), scales, *total);
        }
    }
    totals.map(cast::<__m256, _>)
}
