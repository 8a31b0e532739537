//! Whether an image file runs to its proper end. Our decoders forgive what a provider's may not.

/// Every chunk that the picture needs has its checksum, up to `IEND`.
pub fn png(bytes: &[u8]) -> bool {
    has_checksums(bytes, |chunk| chunk.first().is_some_and(u8::is_ascii_uppercase))
}

/// So has every other chunk, such as a colour profile.
pub fn flawless_png(bytes: &[u8]) -> bool {
    has_checksums(bytes, |_| true)
}

fn has_checksums(bytes: &[u8], counts: fn(&[u8]) -> bool) -> bool {
    let walk = || {
        let mut rest = bytes.get(8..)?;
        loop {
            let (length, tail) = rest.split_first_chunk()?;
            let length = usize::try_from(u32::from_be_bytes(*length)).ok()?.checked_add(4)?;
            let (chunk, tail) = tail.split_at_checked(length)?;
            let (checksum, tail) = tail.split_first_chunk()?;
            if counts(chunk) && crc32fast::hash(chunk) != u32::from_be_bytes(*checksum) {
                return None;
            }
            if chunk.starts_with(b"IEND") {
                return Some(());
            }
            rest = tail;
        }
    };
    walk().is_some()
}

/// Its segments lead to the end marker. They are walked, since a thumbnail has that marker too.
pub fn jpeg(bytes: &[u8]) -> bool {
    let walk = || {
        let mut rest = bytes.get(2..)?;
        loop {
            rest = &rest[memchr::memchr(0xFF, rest)? + 1..];
            match *rest.first()? {
                0xD9 => return Some(()),
                // An escaped byte, padding, or a restart: none has a length.
                0x00 | 0x01 | 0xFF | 0xD0..=0xD7 => {}
                // Reserved, or a second start.
                0x02..=0xBF | 0xD8 => return None,
                _ => {
                    let length = u16::from_be_bytes(*rest[1..].first_chunk()?);
                    rest = rest.get(1 + usize::from(length)..)?;
                }
            }
        }
    };
    walk().is_some()
}

/// It is as long as its header says.
pub fn webp(bytes: &[u8]) -> bool {
    let stated = bytes.get(4..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes);
    stated.is_some_and(|stated| u64::from(stated) + 8 <= bytes.len() as u64)
}
