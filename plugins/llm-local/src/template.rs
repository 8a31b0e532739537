//! A request as the tokens of a chat, in Granite's form or in ChatML.
//!
//! The model's own Jinja template is not used: it would let any text pose as a control token, and
//! need the whole history to be tokenised at each step.

use std::collections::{HashMap, VecDeque};

use harness_sdk::BlobId;
use harness_sdk::prelude::*;
use harness_seams::llm::error::OVERFLOW;
use harness_seams::llm::{Header, Request, Route};
use harness_seams::message::{Message, Part, Role};
use harness_seams::tools::ToolSpec;

use crate::reply::{CALL_END, CALL_START, NAME_START};
use crate::shape::unsupported;
use crate::vocabulary::Vocabulary;

/// No text has this many bytes to a token, so more are refused without being tokenised.
const MAX_BYTES_A_TOKEN: usize = 32;
const MAX_SPOKEN: usize = 8;

pub struct Template {
    pub vocabulary: Vocabulary,
    /// Stand before a role's name, and after it.
    around_role: (&'static str, &'static str),
    turn_end: &'static str,
    /// Those of the last request, and its route.
    known: HashMap<BlobId, Arc<Piece>>,
    route: Option<Route>,
    /// The last answers, with their tokens as they were written. Written out anew they might differ
    /// in spacing, and be read again.
    spoken: VecDeque<(Vec<Part>, Vec<u32>)>,
}

/// One message.
struct Piece {
    role: Role,
    tokens: Vec<u32>,
    call_ids: Vec<String>,
}

/// Tokens under way. Text gathers until a mark, so that it splits as the model would have written it.
struct Writer<'a> {
    vocabulary: &'a Vocabulary,
    tokens: Vec<u32>,
    text: String,
}

impl Template {
    pub fn new(vocabulary: Vocabulary) -> Result<Self> {
        let forms = [
            (("<|start_of_role|>", "<|end_of_role|>"), "<|end_of_text|>"),
            (("<|im_start|>", "\n"), "<|im_end|>"),
        ];
        let has = |mark| vocabulary.mark(mark).is_some();
        let form = forms.into_iter().find(|((start, _), end)| has(start) && has(end));
        let (around_role, turn_end) =
            form.ok_or_else(|| unsupported("it chats neither in Granite's form nor in ChatML"))?;
        Ok(Self {
            vocabulary,
            around_role,
            turn_end,
            known: HashMap::new(),
            route: None,
            spoken: VecDeque::new(),
        })
    }

    /// Whether the model ends its answer with this token.
    pub fn is_end(&self, token: u32) -> bool {
        let ends = [self.turn_end, self.around_role.0, "<|endoftext|>", "<tool_response>"];
        ends.iter().any(|end| self.vocabulary.mark(end) == Some(token))
    }

    /// Whether a call of the last request has this id.
    pub fn has_call(&self, id: &str) -> bool {
        self.known.values().any(|piece| piece.call_ids.iter().any(|each| each == id))
    }

    pub fn remember(&mut self, answer: &Message, tokens: Vec<u32>) {
        self.spoken.truncate(MAX_SPOKEN - 1);
        self.spoken.push_front((answer.parts.clone(), tokens));
    }

    /// It fails if there are more than `limit`.
    pub fn render(
        &mut self,
        Request { header, messages, .. }: &Request,
        limit: usize,
    ) -> Result<Vec<u32>> {
        if self.route.replace(header.route.clone()).as_ref() != Some(&header.route) {
            self.known.clear();
        }
        let mut known = HashMap::new();
        let mut pieces = Vec::new();
        for blob in messages.iter() {
            let piece = match self.known.get(&blob.id()) {
                Some(piece) => piece.clone(),
                None => {
                    let mut message = blob.parse()?;
                    harness_wire::as_text(&header.route, &mut message);
                    Arc::new(self.piece(&message, limit)?)
                }
            };
            known.insert(blob.id(), piece.clone());
            pieces.push(piece);
        }
        self.known = known;

        let mut tools = if header.route.no_tools {
            Vec::new()
        } else {
            header.tools.parse::<Vec<ToolSpec>>()?
        };
        if header.route.brief {
            tools.iter_mut().for_each(|tool| keep_required(&mut tool.parameters));
        }
        let mut out = Writer::new(&self.vocabulary);
        self.system(&mut out, header, &tools, limit)?;
        // Results share a turn, as do the messages that plugins add to the user's.
        for run in
            pieces.chunk_by(|one, other| one.role == other.role && one.role != Role::Assistant)
        {
            self.open(&mut out, if run[0].role == Role::Assistant { "assistant" } else { "user" })?;
            for (at, piece) in run.iter().enumerate() {
                out.text += if at > 0 && piece.role == Role::User { "\n\n" } else { "" };
                out.flush()?.extend(&piece.tokens);
            }
            self.close(&mut out)?;
        }
        self.open(&mut out, "assistant")?;
        let tokens = out.finish()?;
        if tokens.len() > limit {
            Err(overflow(&tokens.len().to_string(), limit))
        } else {
            Ok(tokens)
        }
    }

    fn system(
        &self,
        out: &mut Writer<'_>,
        header: &Header,
        tools: &[ToolSpec],
        limit: usize,
    ) -> Result<()> {
        check_length(header.system.len() + header.tools.len(), limit)?;
        if header.system.trim_ascii().is_empty() && tools.is_empty() {
            return Ok(());
        }
        self.open(out, "system")?;
        out.text += String::from_utf8_lossy(&header.system).trim();
        if !tools.is_empty() {
            out.text += "\n\nYou have access to the following tools.\n";
            out.mark("<tools>")?;
            for ToolSpec { name, description, parameters, .. } in tools {
                let function =
                    json!({ "name": name, "description": description, "parameters": parameters });
                out.text +=
                    &format!("\n{}", spaced(&json!({ "type": "function", "function": function })));
            }
            out.text += "\n";
            out.mark("</tools>")?;
            out.text += "\n\nTo call a tool, write its name and arguments as JSON:\n";
            out.call("<function-name>", "<args-json-object>")?;
        }
        self.close(out)
    }

    fn piece(&self, message: &Message, limit: usize) -> Result<Piece> {
        let (role, call_ids) =
            (message.role, message.calls().map(|call| call.id.clone()).collect());
        if let Some((_, tokens)) =
            self.spoken.iter().find(|it| role == Role::Assistant && it.0 == message.parts)
        {
            return Ok(Piece { role, tokens: tokens.clone(), call_ids });
        }
        let (mut out, text) = (Writer::new(&self.vocabulary), message.text());
        let more = message
            .results()
            .map(|it| it.text.len())
            .chain(message.calls().map(|it| it.arguments.len()));
        check_length(text.len() + more.sum::<usize>(), limit)?;
        out.text += &text;
        for (at, call) in message.calls().enumerate() {
            out.text += if at > 0 || !text.is_empty() { "\n" } else { "" };
            out.call(&call.name, &call.arguments)?;
        }
        for result in message.results() {
            // A model with no token for a call, such as SmolLM2, never learnt the tags of a result.
            if self.vocabulary.mark(CALL_START).is_none() {
                out.text += &format!(
                    "The tool gave this:\n{}\n\nNow answer me in plain words.\n",
                    result.text
                );
                continue;
            }
            out.text += "\n";
            out.mark("<tool_response>")?;
            out.text += &format!("\n{}\n", result.text);
            out.mark("</tool_response>")?;
        }
        Ok(Piece { role, tokens: out.finish()?, call_ids })
    }

    fn open(&self, out: &mut Writer<'_>, role: &str) -> Result<()> {
        out.mark(self.around_role.0)?;
        out.text += role;
        out.mark(self.around_role.1)?;
        // Qwen3 takes an empty thought as the order not to think, for which a CPU is too slow.
        if role == "assistant"
            && self.turn_end == "<|im_end|>"
            && self.vocabulary.mark("<think>").is_some()
        {
            ["<think>", "\n\n", "</think>", "\n\n"]
                .into_iter()
                .try_for_each(|part| out.mark(part))?;
        }
        Ok(())
    }

    fn close(&self, out: &mut Writer<'_>) -> Result<()> {
        [self.turn_end, "\n"].into_iter().try_for_each(|part| out.mark(part))
    }
}

impl<'a> Writer<'a> {
    fn new(vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary, tokens: Vec::new(), text: String::new() }
    }

    /// As its own token, if the model has one for it.
    fn mark(&mut self, mark: &str) -> Result<()> {
        match self.vocabulary.mark(mark) {
            Some(token) => self.flush()?.push(token),
            None => self.text += mark,
        }
        Ok(())
    }

    fn call(&mut self, name: &str, arguments: &str) -> Result<()> {
        self.mark(CALL_START)?;
        self.text += &format!("{NAME_START}{name}\", \"arguments\": {arguments}}}\n");
        self.mark(CALL_END)
    }

    fn flush(&mut self) -> Result<&mut Vec<u32>> {
        self.tokens.extend(self.vocabulary.encode(&std::mem::take(&mut self.text))?);
        Ok(&mut self.tokens)
    }

    fn finish(mut self) -> Result<Vec<u32>> {
        self.flush()?;
        Ok(self.tokens)
    }
}

/// Shown an optional argument, a small model fills it in with nonsense.
fn keep_required(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.retain(|name, _| required.iter().any(|each| each == name));
    }
}

/// JSON as Python writes it, which is what these models were trained on.
fn spaced(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(spaced).collect())),
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                join(
                    fields
                        .iter()
                        .map(|(key, it)| format!("{}: {}", json!(key), spaced(it)))
                        .collect()
                )
            )
        }
        other => other.to_string(),
    }
}

fn check_length(bytes: usize, limit: usize) -> Result<()> {
    if bytes / MAX_BYTES_A_TOKEN > limit { Err(overflow("far more", limit)) } else { Ok(()) }
}

fn overflow(count: &str, limit: usize) -> Error {
    Error::new(
        OVERFLOW,
        format!("the model has room for {limit} tokens of prompt, and this has {count}"),
    )
    .remedy("send less, start a new session, or raise `--context-window` if the model allows it")
}
