use std::f32::consts::TAU;

use super::*;

fn tone(hertz: f32, rate: u32) -> Sound {
    let samples = (0..rate / 10).map(|at| 0.5 * (TAU * hertz * at as f32 / rate as f32).sin());
    Sound { rate, samples: samples.collect() }
}

fn largest_gap(one: &Sound, other: &Sound) -> f32 {
    assert!(one.samples.len().abs_diff(other.samples.len()) <= 1);
    let gaps = one.samples.iter().zip(&other.samples).map(|(one, other)| (one - other).abs());
    gaps.skip(100).take(one.samples.len() - 200).fold(0.0, f32::max)
}

#[test]
fn a_tone_keeps_its_pitch_at_any_rate() {
    for (from, to) in [(44_100, 16_000), (22_050, 24_000), (8000, 24_000), (48_000, 24_000)] {
        assert!(
            largest_gap(&tone(440.0, from).at_rate(to), &tone(440.0, to)) < 0.005,
            "{from} {to}"
        );
    }
}

#[test]
fn a_tone_that_the_new_rate_cannot_hold_is_taken_out() {
    assert!(largest_gap(&tone(12_000.0, 48_000).at_rate(16_000), &tone(0.0, 16_000)) < 0.005);
}

#[test]
fn a_file_reads_back_also_with_no_length_or_cut_short() {
    let (sound, mut wav) = (tone(440.0, 8000), tone(440.0, 8000).to_wav().unwrap());
    for length in [1600, 0, 0x7fff_f000, u32::MAX] {
        wav[40..44].copy_from_slice(&u32::to_le_bytes(length));
        assert_eq!(Sound::from_wav(&wav).unwrap().to_pcm(), sound.to_pcm(), "{length}");
    }
    assert_eq!(Sound::from_wav(&wav[..145]).unwrap().samples.len(), 50);
    for end in 0..44 {
        assert!(Sound::from_wav(&wav[..end]).is_err_and(|error| error.is(code::INVALID)));
    }
}

#[test]
fn channels_of_any_depth_are_mixed() {
    let sample_format = SampleFormat::Int;
    let spec = WavSpec { channels: 2, sample_rate: 48_000, bits_per_sample: 24, sample_format };
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(&mut file, spec).unwrap();
    [1 << 22, 0].into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
    assert_eq!(Sound::from_wav(file.get_ref()).unwrap().samples, [0.25]);
}
