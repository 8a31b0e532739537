//! Builds a request's body by joining wire forms. The history comes last, so that each body is
//! the one before with more at its end.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;

use harness_sdk::prelude::*;
use harness_seams::llm::Request;
use harness_seams::message::Message;

use crate::cache::{Cache, Kind};
use crate::view::View;
use crate::{Dialect, Fields, Item, Piece, Settings, Slot};

/// In a message's `opaque`, it says that no bound reasoning was sent before that message.
pub(crate) const UNBINDS: &str = "unbinds";

/// A request in wire form.
pub(crate) struct Prompt {
    system: Arc<Piece>,
    tools: Arc<Piece>,
    messages: Vec<Arc<Piece>>,
}

impl Prompt {
    pub fn convert<D: Dialect>(
        request: &Request,
        dialect: &D,
        settings: &Settings,
        cache: &Cache,
    ) -> Result<Self> {
        let Request { header, messages: blobs, epoch_start, .. } = request;
        let view = View::new(&header.route, settings.allowance(D::MEDIA), settings.no_pdfs);
        let fingerprint = BuildHasherDefault::<DefaultHasher>::new().hash_one((dialect, &view));
        let mut visit = cache.visit();
        let mut piece = |kind, blob: &Blob| {
            visit.piece((blob.id(), kind, fingerprint), || convert(dialect, &view, kind, blob))
        };
        let whole = blobs.iter().map(|blob| piece(Kind::Message { stale: false, shed: 0 }, blob));
        let mut messages = whole.collect::<Result<Vec<_>>>()?;

        let mut left_out = view.allowance.shed(messages.iter().map(|piece| piece.media.as_slice()));
        let unbound = messages.iter().rposition(|piece| piece.unbinds).unwrap_or(0);
        let fresh_from = unbound.max(left_out.at).max(*epoch_start);
        for (index, (message, blob)) in messages.iter_mut().zip(blobs.iter()).enumerate() {
            let stale = message.is_bound && index < fresh_from;
            let shed = left_out.count.min(message.media.len());
            left_out.count -= shed;
            if stale || shed > 0 {
                *message = piece(Kind::Message { stale, shed }, blob)?;
            }
        }
        let tools =
            if header.route.no_tools { Arc::default() } else { piece(Kind::Tools, &header.tools)? };
        Ok(Self { system: piece(Kind::System, &header.system)?, tools, messages })
    }

    /// Whether an earlier call has this id.
    pub fn has_call(&self, id: &str) -> bool {
        self.messages.iter().flat_map(|piece| &piece.call_ids).any(|used| used == id)
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.items.is_empty()
    }

    pub fn has_bound_reasoning(&self) -> bool {
        self.messages.iter().any(|piece| piece.is_bound)
    }

    /// The user's `extra` fields replace any of the same name, and a null removes one.
    pub fn body<D: Dialect>(
        &self,
        dialect: &D,
        mut fields: Fields,
        extra: &Fields,
        resumes: bool,
    ) -> Result<Vec<u8>> {
        fields.extend(extra.clone());
        fields.retain(|_, value| !value.is_null());
        let pieces = self.messages.iter().chain([&self.system, &self.tools]);
        let length = pieces.map(|piece| piece.size() + 32).sum::<usize>();
        // With the same size from step to step, the allocator need not map fresh pages each time.
        let mut body = Vec::with_capacity((length + 1024).next_power_of_two());
        serde_json::to_writer(&mut body, &fields)?;
        body.pop();
        let begin = |body: &mut Vec<u8>, name: &str| {
            let comma = if body.len() > 1 { "," } else { "" };
            let is_ours = !extra.contains_key(name) && !fields.contains_key(name);
            is_ours && write!(body, "{comma}\"{name}\":").is_ok()
        };
        if let Some(tools) = self.tools.items.first()
            && begin(&mut body, "tools")
        {
            body.push(b'[');
            body.extend_from_slice(&tools.json);
            body.push(b']');
        }
        if let Some((name, system)) = D::SYSTEM.zip(self.system.items.first())
            && begin(&mut body, name)
        {
            body.extend_from_slice(&system.json);
        }
        if begin(&mut body, D::HISTORY) {
            body.push(b'[');
            let system = self.system.items.iter().filter(|_| D::SYSTEM.is_none());
            dialect.write(system.chain(self.history()), resumes, &mut body);
            body.push(b']');
        }
        body.push(b'}');
        Ok(body)
    }

    /// The items in the order to send: a step's attachments follow all of its results.
    fn history(&self) -> Vec<&Item> {
        let (mut items, mut waiting) = (Vec::with_capacity(self.messages.len()), Vec::new());
        for item in self.messages.iter().flat_map(|piece| &piece.items) {
            match item.slot {
                Slot::Attachment => waiting.push(item),
                Slot::Result => items.push(item),
                _ => items.extend(waiting.drain(..).chain([item])),
            }
        }
        items.extend(waiting);
        items
    }
}

fn convert<D: Dialect>(dialect: &D, view: &View<'_>, kind: Kind, blob: &Blob) -> Result<Piece> {
    let mut piece = Piece::default();
    match kind {
        Kind::System | Kind::Tools if blob.trim_ascii().is_empty() => {}
        Kind::System => {
            let text = json!(String::from_utf8_lossy(blob));
            let wire = match D::SYSTEM {
                Some(_) => text,
                None => json!({ "role": "system", "content": text }),
            };
            piece.push(Slot::System, [wire])?;
        }
        Kind::Tools => {
            piece.push(Slot::System, blob.parse::<Vec<_>>()?.into_iter().map(D::tool))?
        }
        Kind::Message { stale, shed } => {
            let mut message: Message = blob.parse()?;
            piece.call_ids = message.calls().map(|call| call.id.clone()).collect();
            piece.media = view.fit(&mut message, shed);
            piece.unbinds = message.opaque[UNBINDS] == true;
            dialect.message(&message, stale, &mut piece)?;
        }
    }
    Ok(piece)
}
