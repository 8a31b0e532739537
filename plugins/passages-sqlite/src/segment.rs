//! A part of a keyword index: some passages, and for each term those that have it. It does no I/O.

use std::collections::HashMap;

const MEMBER_BYTES: usize = 12;

/// A passage, known within its segment by its place.
#[derive(Clone, Copy)]
pub struct Member {
    pub id: u64,
    /// In terms. 0 once it is removed.
    pub length: u32,
}

pub fn pack(members: &[Member]) -> Vec<u8> {
    members
        .iter()
        .flat_map(|it| it.id.to_le_bytes().into_iter().chain(it.length.to_le_bytes()))
        .collect()
}

pub fn unpack(bytes: &[u8]) -> Vec<Member> {
    let member = |&[id @ .., a, b, c, d]: &[u8; MEMBER_BYTES]| Member {
        id: u64::from_le_bytes(id),
        length: u32::from_le_bytes([a, b, c, d]),
    };
    bytes.as_chunks().0.iter().map(member).collect()
}

/// For each passage that has a term: how far its place is from the last one's, seven bits a byte, and then a byte for how often.
#[derive(Default)]
pub struct Postings {
    pub bytes: Vec<u8>,
    last: usize,
}

impl Postings {
    /// Places must not go down. The same one again adds to its count.
    pub fn add(&mut self, place: usize, count: u8) {
        if let Some(known) = self.bytes.last_mut().filter(|_| place == self.last) {
            *known = known.saturating_add(count);
            return;
        }
        let mut gap = place - std::mem::replace(&mut self.last, place);
        while gap >= 0x80 {
            self.bytes.push(gap as u8 | 0x80);
            gap >>= 7;
        }
        self.bytes.extend([gap as u8, count]);
    }
}

/// Each place, with its count.
pub fn postings(bytes: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut bytes, mut place) = (bytes.iter().copied(), 0_usize);
    std::iter::from_fn(move || {
        for shift in (0..usize::BITS).step_by(7) {
            let byte = bytes.next()?;
            place = place.wrapping_add(usize::from(byte & 0x7f) << shift);
            if byte < 0x80 {
                break;
            }
        }
        Some((place, bytes.next()?))
    })
}

#[derive(Default)]
pub struct Segment {
    pub members: Vec<Member>,
    pub terms: HashMap<String, Postings>,
}

impl Segment {
    /// Each term comes with how many times it counts.
    pub fn add(&mut self, id: u64, terms: impl Iterator<Item = (String, u8)>) {
        let (place, mut length) = (self.members.len(), 1);
        for (term, count) in terms {
            self.terms.entry(term).or_default().add(place, count);
            length += 1;
        }
        self.members.push(Member { id, length });
    }
}
