//! Takes known values out of a stream of bytes.

use crate::Values;
use crate::form::ANONYMOUS;

/// Holds back the end of each piece, in case a value goes on in the next.
pub struct Scrubber {
    values: Values,
    held: Vec<u8>,
}

impl Scrubber {
    /// For a new stream.
    pub fn new(values: Values) -> Self {
        Self { values, held: Vec::new() }
    }

    /// Takes the next piece, or `None` at the end, and gives what is now safe to write.
    pub fn push(&mut self, piece: Option<&[u8]>) -> Vec<u8> {
        self.held.extend_from_slice(piece.unwrap_or_default());
        let undecided = piece.map_or(0, |_| self.values.longest());
        let decided = self.held.len().saturating_sub(undecided);
        let found = self.values.find_bytes(&self.held);
        if found.is_empty() {
            let rest = self.held.split_off(decided);
            return std::mem::replace(&mut self.held, rest);
        }
        let (mut clean, mut at) = (Vec::with_capacity(decided), 0);
        for range in found.iter().filter(|it| it.start < decided) {
            clean.extend_from_slice(&self.held[at..range.start]);
            clean.extend_from_slice(ANONYMOUS.as_bytes());
            at = range.end;
        }
        clean.extend_from_slice(&self.held[at..decided.max(at)]);
        self.held.drain(..decided.max(at));
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_pieces_end() {
        let (long, short) = ("a1B2c3D4e5F6g7H8i9J0k1L2", "hush-hush");
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let parts = [long, short, " ", "hush ", "line\n"];
            let text: String = (0..20).map(|_| parts[random.usize(..parts.len())]).collect();
            let mut scrubber = Scrubber::new(Values::from_iter([long, short]));
            let pieces = text.as_bytes().chunks(random.usize(1..40)).map(Some).chain([None]);
            let clean: Vec<u8> = pieces.flat_map(|piece| scrubber.push(piece)).collect();
            let expected = text.replace(long, ANONYMOUS).replace(short, ANONYMOUS);
            assert_eq!(String::from_utf8(clean).unwrap(), expected);
        }
    }
}
