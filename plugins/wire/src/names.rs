//! Stand-ins for ids and names that a provider would refuse. Each depends only on what it
//! replaces, so it is the same for a call and its result, and in every request.

use std::borrow::Cow;

const MAX_LENGTH: usize = 64;

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

/// A tool's name as `[A-Za-z0-9_-]{1,64}`. A model can invent one that its provider then refuses
/// in the history.
pub fn legal_name(name: &str) -> String {
    if name.is_empty() {
        return "_".into();
    }
    name.chars().take(MAX_LENGTH).map(|c| if is_legal(c) { c } else { '_' }).collect()
}

/// A call's id as `[A-Za-z0-9_-]{1,64}`.
pub fn legal_id(id: &str) -> Cow<'_, str> {
    let fits = (1..=MAX_LENGTH).contains(&id.len()) && id.chars().all(is_legal);
    if fits { id.into() } else { short_id(id).into() }
}

/// Nine letters and digits. The hash is FNV-1a, which unlike std's is the same in every release.
pub fn short_id(id: &str) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = id.bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    (0..9).map(|place| char::from(DIGITS[(hash / 62_u64.pow(place) % 62) as usize])).collect()
}
