//! The first and last bytes of an output of any size, in bounded memory.

use std::collections::VecDeque;

use harness_sdk::Blob;

/// Bytes held of each end. Far more than is shown, since escape sequences, progress bars and long
/// lines all shrink.
const WINDOW: usize = 128 * 1024;
/// A trickle of tiny pieces is merged once there are this many.
const MOST_PIECES: usize = 256;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    /// Kept as they came, so that the middle of a flood is never copied.
    tail: VecDeque<Blob>,
    tail_size: usize,
    total: u64,
}

impl Capture {
    pub fn push(&mut self, mut bytes: Blob) {
        self.total += bytes.len() as u64;
        if self.head.len() < WINDOW {
            let (head, rest) = bytes.split_at(bytes.len().min(WINDOW - self.head.len()));
            self.head.extend_from_slice(head);
            if rest.is_empty() {
                return;
            }
            bytes = rest.to_vec().into();
        }
        // Making room comes first, so that nothing is lost by the push that overflows.
        while let Some(oldest) = self.tail.front()
            && self.tail_size - oldest.len() >= WINDOW
        {
            self.tail_size -= oldest.len();
            self.tail.pop_front();
        }
        if self.tail.len() >= MOST_PIECES {
            let merged = self.tail();
            self.tail_size = merged.len();
            self.tail = [merged.into()].into();
        }
        self.tail_size += bytes.len();
        self.tail.push_back(bytes);
    }

    /// How many bytes were pushed.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether there are bytes between [`Self::head`] and [`Self::tail`].
    pub fn overflowed(&self) -> bool {
        self.total > 2 * WINDOW as u64
    }

    /// The whole output, up to and including the push that overflowed.
    pub fn pieces(&self) -> Vec<Blob> {
        [self.head.clone().into()].into_iter().chain(self.tail.iter().cloned()).collect()
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The last bytes that are not in the head.
    pub fn tail(&self) -> Vec<u8> {
        let mut skip = self.tail_size.saturating_sub(WINDOW);
        let mut bytes = Vec::with_capacity(self.tail_size - skip);
        for piece in &self.tail {
            bytes.extend_from_slice(piece.get(skip..).unwrap_or_default());
            skip = skip.saturating_sub(piece.len());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_both_ends_however_the_output_is_divided() {
        let output: Vec<u8> = (0..5 * WINDOW).map(|index| (index % 251) as u8).collect();
        for size in [7, 1000, WINDOW - 1, WINDOW, 2 * WINDOW + 1, output.len()] {
            let mut capture = Capture::default();
            for piece in output.chunks(size) {
                let overflowed = capture.overflowed();
                capture.push(piece.to_vec().into());
                assert!(capture.tail.len() <= MOST_PIECES);
                if capture.overflowed() && !overflowed {
                    let held: Vec<_> = capture.pieces().iter().map(|each| each.to_vec()).collect();
                    assert!(held.concat() == output[..capture.total() as usize], "{size}");
                }
            }
            assert!(capture.head() == &output[..WINDOW], "{size}");
            assert!(capture.tail() == output[4 * WINDOW..], "{size}");
        }
    }
}
