//! Lines, from bytes that may be split anywhere.

pub struct Lines {
    limit: usize,
    partial: Vec<u8>,
    /// The start of this line was given already.
    is_skipping: bool,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Vec::new(), is_skipping: false }
    }

    /// The lines that `bytes` ends. One that passes the limit is given at once, without its rest.
    pub fn split(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes);
            if !self.is_skipping {
                self.partial.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
                if end.is_some() || self.partial.len() > self.limit {
                    lines.push(self.rest());
                    self.is_skipping = true;
                }
            }
            self.is_skipping &= end.is_none();
            bytes = end.map_or(&[], |end| &bytes[end + 1..]);
        }
        lines
    }

    /// Takes what there is of a line that has not ended.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.partial)
    }
}
