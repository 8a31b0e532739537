//! Finding the nearest vectors. Every set belongs to the tenant in the call's scope.

use harness_sdk::prelude::*;

use crate::scope::ScopeExt;

service! {
    /// Keeps sets of vectors. What a call has written, the next one finds. A set that does not exist
    /// is empty.
    pub struct Vectors = "vectors" version 1;
    pub trait VectorsProvider {
        /// Adds vectors, each in place of any with its id. Fails with `invalid`, and stores none, if one
        /// does not [fit](Set::check).
        fn put(Batch) -> ();
        /// The most similar, best first.
        fn nearest(Probe) -> Vec<Match>;
        /// Every id in the set, in any order.
        fn ids(Set) -> Vec<u64>;
        /// Removes those of these ids that are there.
        fn remove(Removal) -> ();
        /// Removes the whole set.
        fn clear(Set) -> ();
    }
}

/// The most numbers in a vector.
pub const MAX_DIMENSIONS: u32 = 16_000;

record! {
    /// Vectors that can be compared. Two sets are the same only if both fields are.
    #[derive(Clone, PartialEq)]
    pub struct Set {
        /// Any text.
        name: String,
        /// How many numbers each vector has.
        dimensions: u32,
    }

    /// Vectors to store.
    #[derive(Clone)]
    pub struct Batch {
        /// Where.
        set: Set,
        /// At most 1,000, with different ids.
        points: Vec<Point>,
    }

    /// One vector.
    #[derive(Clone)]
    pub struct Point {
        /// Below 2 to the 63rd.
        id: u64,
        /// Little-endian 32-bit floats, of length 1 or 0.
        vector: Blob,
    }

    /// Asks for the nearest vectors.
    #[derive(Clone)]
    pub struct Probe {
        /// Where.
        set: Set,
        /// As in a [`Point`].
        vector: Blob,
        /// At most this many, up to 1,000.
        limit: usize,
    }

    /// Something that a search found.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Match {
        /// Which.
        id: u64,
        /// Higher is better. For vectors it is the cosine.
        score: f32,
    }

    /// Vectors to remove.
    #[derive(Clone)]
    pub struct Removal {
        /// Where.
        set: Set,
        /// Which.
        ids: Vec<u64>,
    }
}

impl Set {
    /// A text that no other set has, of this scope's tenant or of another.
    pub fn key(&self, scope: &Scope) -> Result<String> {
        Ok(json!([scope.tenant()?, self.name, self.dimensions]).to_string())
    }

    /// The numbers of `vector`. Fails with `invalid` unless it has this set's size, and a length of at most 1.
    pub fn check(&self, vector: &[u8]) -> Result<Vec<f32>> {
        let numbers = unpack(vector);
        let cause = if !(1..=MAX_DIMENSIONS).contains(&self.dimensions) {
            format!("a vector must have 1 to {MAX_DIMENSIONS} numbers, not {}", self.dimensions)
        } else if vector.len() != self.dimensions as usize * 4 {
            format!("a vector has {} numbers, and its set {}", numbers.len(), self.dimensions)
        } else if dot(&numbers, &numbers) < 1.01 {
            return Ok(numbers);
        } else {
            "a vector's length is more than 1, or is no number".into()
        };
        Err(Error::new(code::INVALID, cause))
    }
}

/// A vector as it travels.
pub fn pack(numbers: &[f32]) -> Blob {
    Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes())).into()
}

/// The reverse of [`pack`].
pub fn unpack(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

/// The cosine of two vectors of length 1.
pub fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}
