//! Mono sound: reading and writing WAV, and changing the rate.

use std::f64::consts::PI;
use std::io::Cursor;

use harness_sdk::{Error, Result, code};
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};

/// The rates that a file may claim.
pub const RATES: std::ops::RangeInclusive<u32> = 4000..=384_000;
/// How many of the filter's zero crossings count on each side of a sample.
const LOBES: f64 = 12.0;
/// Steps of the filter's table between two of those.
const STEPS: f64 = 256.0;

/// Samples from -1 to 1.
pub struct Sound {
    /// How many there are in a second.
    pub rate: u32,
    /// In order.
    pub samples: Vec<f32>,
}

impl Sound {
    /// Mixes its channels. A length that was never filled in, as when the file came from a pipe, is
    /// taken from the file.
    pub fn from_wav(bytes: &[u8]) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::new(code::INVALID, format!("it is no WAV file that can be read: {cause}"))
                .remedy("convert it, as with `ffmpeg -i FILE -c:a pcm_s16le OUT.wav`")
        };
        let reader =
            WavReader::new(Cursor::new(with_true_length(bytes))).map_err(|it| invalid(&it))?;
        let WavSpec { channels, sample_rate: rate, bits_per_sample, sample_format } = reader.spec();
        if !RATES.contains(&rate) {
            return Err(invalid(&format!("it has {rate} samples a second")));
        }
        let scale = 2_f32.powi(1 - i32::from(bits_per_sample));
        let all: Result<Vec<f32>, _> = match sample_format {
            SampleFormat::Float => reader.into_samples().collect(),
            SampleFormat::Int => {
                reader.into_samples::<i32>().map(|it| it.map(|it| it as f32 * scale)).collect()
            }
        };
        let mut sound = Self { rate, samples: Vec::new() };
        sound.mix_in(&all.map_err(|error| invalid(&error))?, channels.into());
        Ok(sound)
    }

    /// From 16 bits, little-endian.
    pub fn from_pcm(bytes: &[u8], rate: u32) -> Self {
        let samples =
            bytes.as_chunks().0.iter().map(|it| f32::from(i16::from_le_bytes(*it)) / 32768.0);
        Self { rate, samples: samples.collect() }
    }

    /// Adds interleaved samples at its end.
    pub fn mix_in(&mut self, samples: &[f32], channels: usize) {
        let mean = |frame: &[f32]| frame.iter().sum::<f32>() / frame.len() as f32;
        let frames = samples.chunks_exact(channels.max(1)).map(mean);
        self.samples.extend(frames.map(|it| if it.is_finite() { it } else { 0.0 }));
    }

    /// How long it lasts.
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(self.rate)
    }

    /// Through a windowed sinc, so that what the new rate can't hold is taken out.
    #[must_use]
    pub fn at_rate(self, rate: u32) -> Self {
        if rate == self.rate {
            return self;
        }
        let weight = |step: u32| {
            let x = f64::from(step) / STEPS * PI;
            let sinc = if step == 0 { 1.0 } else { x.sin() / x };
            (sinc * (0.5 + 0.5 * (x / LOBES).cos())) as f32
        };
        let filter = Vec::from_iter((0..=(LOBES * STEPS) as u32).map(weight));
        let stride = f64::from(self.rate) / f64::from(rate);
        let cutoff = (1.0 / stride).min(1.0) * 0.95;
        let sample = |number: usize| {
            let (centre, reach) = (number as f64 * stride, LOBES / cutoff);
            let near = (centre - reach).ceil() as usize
                ..self.samples.len().min((centre + reach) as usize + 1);
            let weighed = near.map(|at| {
                let step = ((at as f64 - centre).abs() * cutoff * STEPS + 0.5) as usize;
                self.samples[at] * filter.get(step).unwrap_or(&0.0)
            });
            weighed.sum::<f32>() * cutoff as f32
        };
        let count = (self.samples.len() as f64 / stride) as usize;
        Self { rate, samples: (0..count).map(sample).collect() }
    }

    /// As 16 bits, little-endian.
    pub fn to_pcm(&self) -> Vec<u8> {
        self.whole_numbers().flat_map(i16::to_le_bytes).collect()
    }

    /// A whole file, of 16 bits.
    pub fn to_wav(&self) -> Result<Vec<u8>> {
        let (sample_rate, sample_format) = (self.rate, SampleFormat::Int);
        let spec = WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format };
        let mut file = Cursor::new(Vec::new());
        let mut writer = WavWriter::new(&mut file, spec)?;
        self.whole_numbers().try_for_each(|sample| writer.write_sample(sample))?;
        writer.finalize()?;
        Ok(file.into_inner())
    }

    fn whole_numbers(&self) -> impl Iterator<Item = i16> {
        self.samples.iter().map(|sample| (sample * 32768.0).round() as i16)
    }
}

fn with_true_length(bytes: &[u8]) -> Vec<u8> {
    let (mut bytes, mut at, mut frame) = (bytes.to_vec(), 12, 1);
    while let Some(&[a, b, c, d, e, f, g, h]) = bytes.get(at..at + 8) {
        let (claimed, left) = (u32::from_le_bytes([e, f, g, h]) as usize, bytes.len() - at - 8);
        match (&[a, b, c, d], bytes.get(at + 20..at + 22)) {
            (b"fmt ", Some(&[low, high])) => {
                frame = usize::from(u16::from_le_bytes([low, high])).max(1)
            }
            (b"data", _) if claimed == 0 || claimed > left => {
                bytes[at + 4..at + 8]
                    .copy_from_slice(&((left - left % frame) as u32).to_le_bytes());
                break;
            }
            _ => {}
        }
        at += 8 + claimed.next_multiple_of(2);
    }
    bytes
}

#[cfg(test)]
mod tests;
