//! Decodes a recording to what Whisper hears.

use std::io::{Cursor, ErrorKind};

use candle_transformers::models::whisper::SAMPLE_RATE;
use harness_hub::memory;
use harness_sdk::prelude::*;
use harness_sound::{RATES, Sound};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;

use crate::slot;

const MAX_SECONDS: f64 = 3600.0;
/// A small file may hold gigabytes of samples, so its rate is brought down this much at a time.
const PIECE_SECONDS: f64 = 20.0;

pub fn decode(cx: &Context, bytes: Blob) -> Result<Sound> {
    let mut heard = Sound { rate: SAMPLE_RATE as u32, samples: Vec::new() };
    let is_wav = harness_seams::media::sniff_audio(&bytes) == Some("wav");
    match is_wav.then(|| Sound::from_wav(&bytes)) {
        Some(Ok(mut whole)) => take(&mut heard, &mut whole)?,
        _ => compressed(cx, &bytes, &mut heard)?,
    }
    if heard.samples.is_empty() { Err(invalid(&"it has no sound")) } else { Ok(heard) }
}

fn compressed(cx: &Context, bytes: &[u8], heard: &mut Sound) -> Result<()> {
    let source = MediaSourceStream::new(Box::new(Cursor::new(bytes.to_vec())), Default::default());
    let probed = symphonia::default::get_probe().probe(
        &Default::default(),
        source,
        Default::default(),
        Default::default(),
    );
    let mut file = probed.map_err(|cause| invalid(&cause))?;
    let track = file
        .default_track(TrackType::Audio)
        .and_then(|it| Some((it.id, it.codec_params.as_ref()?.audio()?)));
    let (track, codec) = track.ok_or_else(|| invalid(&"it has no sound"))?;
    let decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default());
    let mut decoder = decoder.map_err(|cause| invalid(&cause))?;
    let (mut sound, mut samples) =
        (Sound { rate: *RATES.start(), samples: Vec::new() }, Vec::new());
    loop {
        slot::go_on(cx)?;
        let packet = match file.next_packet() {
            Ok(Some(packet)) if packet.track_id == track => packet,
            Ok(Some(_)) => continue,
            Err(Fault::IoError(cause)) if cause.kind() == ErrorKind::UnexpectedEof => break,
            Ok(None) => break,
            Err(cause) => return Err(invalid(&cause)),
        };
        let decoded = match decoder.decode(&packet) {
            // One bad packet is a click.
            Err(Fault::DecodeError(_)) => continue,
            decoded => decoded.map_err(|cause| invalid(&cause))?,
        };
        sound.rate = decoded.spec().rate();
        if !RATES.contains(&sound.rate) {
            return Err(invalid(&format!("it has {} samples a second", sound.rate)));
        }
        samples.resize(decoded.samples_interleaved(), 0.0_f32);
        decoded.copy_to_slice_interleaved(&mut samples);
        sound.mix_in(&samples, decoded.spec().channels().count());
        if sound.seconds() >= PIECE_SECONDS {
            take(heard, &mut sound)?;
        }
    }
    take(heard, &mut sound)
}

/// Moves `piece` to the end of `heard`.
fn take(heard: &mut Sound, piece: &mut Sound) -> Result<()> {
    if heard.seconds() + piece.seconds() > MAX_SECONDS {
        return Err(
            Error::new(code::INVALID, "the recording lasts more than an hour").remedy("split it")
        );
    }
    let piece = Sound { rate: piece.rate, samples: std::mem::take(&mut piece.samples) };
    memory::require(
        ((heard.seconds() + piece.seconds()) * 8.0 * f64::from(heard.rate)) as u64,
        "the recording",
    )?;
    heard.samples.extend(piece.at_rate(heard.rate).samples);
    Ok(())
}

fn invalid(cause: &dyn std::fmt::Display) -> Error {
    Error::new(code::INVALID, format!("the recording can't be decoded: {cause}"))
        .remedy("convert it to WAV, FLAC, MP3, AAC or Vorbis; Opus is not read")
}
