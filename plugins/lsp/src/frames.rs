//! LSP's framing: a `Content-Length` header, an empty line, and JSON.

use harness_sdk::prelude::*;

const MAX_BODY: usize = 32 << 20;
/// Wrappers print banners before the first header, so this leaves room for some noise.
const MAX_HEAD: usize = 64 << 10;

pub fn encode(message: &Value) -> Blob {
    let body = message.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len()).into()
}

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// The length of the body that is awaited.
    body: Option<usize>,
}

impl Decoder {
    /// The messages that `bytes` complete. After an error the stream can't be followed.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Value>> {
        self.buffer.extend_from_slice(bytes);
        let (mut rest, mut messages) = (&self.buffer[..], Vec::new());
        loop {
            if let Some(length) = self.body {
                let Some((body, after)) = rest.split_at_checked(length) else { break };
                let message = serde_json::from_str(&String::from_utf8_lossy(body));
                messages.push(message.map_err(|_| Error::failed("it sent what is not JSON"))?);
                (rest, self.body) = (after, None);
            } else if let Some(end) = memchr::memmem::find(rest, b"\r\n\r\n") {
                (rest, self.body) = (&rest[end + 4..], length(&rest[..end])?);
            } else if rest.len() > MAX_HEAD {
                return Err(Error::failed("what it prints is not LSP"));
            } else {
                break;
            }
        }
        let used = self.buffer.len() - rest.len();
        self.buffer.drain(..used);
        Ok(messages)
    }
}

fn length(head: &[u8]) -> Result<Option<usize>> {
    let head = String::from_utf8_lossy(head).to_ascii_lowercase();
    let Some((_, value)) = head.rsplit_once("content-length:") else { return Ok(None) };
    let length = value.lines().next().and_then(|value| value.trim().parse().ok());
    let refusal = || {
        Error::failed(format!("it sent a message of over {} MiB, or of no length", MAX_BODY >> 20))
    };
    length.filter(|length| *length <= MAX_BODY).map(Some).ok_or_else(refusal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split_and_noise_between_them() {
        let messages = [json!({"a": "é\r\n\r\n😀"}), json!({}), json!({"b": "Content-Length: 1"})];
        let noisy = messages.iter().map(|it| [b"hello\r\n\r\nthere\n", &*encode(it)].concat());
        let bytes: Vec<u8> = noisy.flatten().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut decoder = Decoder::default();
            let pieces = bytes.chunks(random.usize(1..60));
            assert_eq!(Vec::from_iter(pieces.flat_map(|it| decoder.push(it).unwrap())), messages);
        }
    }

    #[test]
    fn what_cannot_be_followed_is_refused_at_once() {
        let heads = ["99999999999\r\n\r\n", "-1\r\n\r\n", "2\r\n\r\n{]", &"x".repeat(MAX_HEAD)];
        for head in heads {
            assert!(Decoder::default().push(format!("Content-Length: {head}").as_bytes()).is_err());
        }
    }
}
