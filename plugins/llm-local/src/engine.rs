//! Answers a request, reading only the tokens that no cache has.

use std::path::Path;
use std::time::Instant;

use harness_hub::Progress;
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::mpsc::UnboundedSender;
use harness_seams::llm::{Completion, Dispatch, Event, Usage};
use harness_seams::message::Text;
use harness_wire::{Answer, Ending, MAX_CALLS};

use crate::attention::Cache;
use crate::network::Network;
use crate::reply::{NAME_START, Reply};
use crate::template::Template;
use crate::{sampling, weights};

/// A prompt is read this many tokens at a time.
const BATCH: usize = 128;
/// So that a summary or a subagent does not cost a conversation its cache.
const CACHES: usize = 2;
/// What a prompt must leave of the window.
const MIN_ANSWER_TOKENS: usize = 64;
const USUAL_ANSWER_TOKENS: u64 = 2048;

pub struct Engine {
    network: Network,
    template: Template,
    /// The last used is last.
    caches: Vec<Cache>,
}

/// One answer under way.
struct Writing<'a> {
    cx: &'a Context,
    events: &'a UnboundedSender<Result<Event>>,
    network: &'a Network,
    template: &'a Template,
    cache: &'a mut Cache,
    reply: Reply,
    written: Vec<u32>,
}

impl Engine {
    pub fn load(cx: &Context, path: &Path) -> Result<Self> {
        let began = Instant::now();
        let (network, vocabulary) = weights::load(cx, path)?;
        tracing::info!("loaded {} in {:.2?}", path.display(), began.elapsed());
        Ok(Self { network, template: Template::new(vocabulary)?, caches: Vec::new() })
    }

    /// It blocks. It stops soon after a cancel, or once nobody reads `events`.
    pub fn answer(
        &mut self,
        cx: &Context,
        dispatch: &Dispatch,
        events: &UnboundedSender<Result<Event>>,
    ) -> Result<Completion> {
        let Dispatch { request, options, .. } = dispatch;
        let (route, own) = (&request.header.route, self.network.shape.window);
        let window = route.context_window.map_or(own, |window| own.min(window as usize));
        let prompt = self.template.render(request, window.saturating_sub(MIN_ANSWER_TOKENS))?;
        if prompt.iter().any(|token| *token as usize >= self.network.vocabulary) {
            return Err(Error::config("the model's tokenizer does not belong to its weights")
                .remedy("copy or download it again"));
        }
        let most = options["max_output_tokens"].as_u64().unwrap_or(USUAL_ANSWER_TOKENS) as usize;
        let temperature = options["temperature"].as_f64().unwrap_or(0.0) as f32;
        let has_tools = !route.no_tools && request.header.tools.trim_ascii() != b"[]";

        let (mut cache, began) = (self.cache_for(&prompt), Instant::now());
        let (cached, Self { network, template, .. }) = (cache.tokens.len(), &*self);
        let reply = Reply::new(has_tools);
        let mut writing = Writing {
            cx,
            events,
            network,
            template,
            cache: &mut cache,
            reply,
            written: Vec::new(),
        };
        let logits = writing.read(&prompt[cached..]);
        let reading = began.elapsed();
        let ending = logits
            .and_then(|logits| writing.write(logits, most.min(window - prompt.len()), temperature));
        let Writing { reply, written, .. } = writing;
        let (parts, count) = (reply.parts(), written.len());
        self.caches.push(cache);

        let (ending, new, writing) = (ending?, prompt.len() - cached, began.elapsed() - reading);
        let [reading, writing] = [reading, writing].map(|time| time.as_millis());
        tracing::info!(
            "read {new} tokens in {reading} ms after {cached} cached; wrote {count} in {writing} ms"
        );
        let usage = Usage::new(prompt.len() as u64, count as u64).cache_read_tokens(cached as u64);
        let answer = Answer { parts, ending, usage: Some(usage), ..Answer::default() };
        let completion = answer.complete(route, |id| self.template.has_call(id));
        if ending == Ending::End && !reply.has_strayed() {
            self.template.remember(&completion.message, written);
        }
        Ok(completion)
    }

    /// The cache that has the most of `prompt`, cut to that. One that would lose most of what it has
    /// is spared, if another can go instead.
    fn cache_for(&mut self, prompt: &[u32]) -> Cache {
        // The last token is always read, since its prediction is not kept.
        let wanted = &prompt[..prompt.len().saturating_sub(1)];
        let shared = |cache: &Cache| {
            cache.tokens.iter().zip(wanted).take_while(|(one, other)| one == other).count()
        };
        let best = self.caches.iter().enumerate().max_by_key(|(_, cache)| shared(cache));
        let mut cache = match best {
            Some((at, cache)) if shared(cache) * 2 >= cache.tokens.len().min(prompt.len()) => {
                self.caches.remove(at)
            }
            _ if self.caches.len() < CACHES => Cache::default(),
            _ => self.caches.remove(0),
        };
        cache.tokens.truncate(shared(&cache));
        cache
    }
}

impl Writing<'_> {
    /// Gives the logits of what follows.
    fn read(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut progress =
            Progress::new(self.cx, format!("reading {} tokens", tokens.len()), tokens.len() as u64);
        let (mut batches, mut logits) = (tokens.chunks(BATCH).peekable(), Vec::new());
        while let Some(batch) = batches.next() {
            let is_unwanted = || self.cx.is_cancelled() || self.events.is_closed();
            logits = self.network.read(batch, self.cache, batches.peek().is_none(), is_unwanted)?;
            progress.advance_blocking(batch.len() as u64);
        }
        Ok(logits)
    }

    fn write(&mut self, mut logits: Vec<f32>, most: usize, temperature: f32) -> Result<Ending> {
        let (vocabulary, mut calls) = (&self.template.vocabulary, 0);
        loop {
            let token = sampling::choose(&logits, temperature)?;
            if self.template.is_end(token) {
                return Ok(Ending::End);
            }
            let mut tokens = vec![token];
            self.reply.push(&vocabulary.bytes(token));
            // Written for it, since a small model left to itself may open calls for ever.
            if self.reply.has_opened_a_call() {
                tokens.extend(vocabulary.encode(NAME_START)?);
                self.reply.push(NAME_START.as_bytes());
                calls += 1;
            }
            self.written.extend(&tokens);
            if let Some(text) = self.reply.fresh() {
                let _ = self.events.send(Ok(Event::Text(Text::new(text))));
            }
            if self.reply.has_strayed() {
                return Ok(Ending::End);
            }
            if self.written.len() >= most || calls >= MAX_CALLS || sampling::is_stuck(&self.written)
            {
                return Ok(Ending::Length);
            }
            logits = self.read(&tokens)?;
        }
    }
}
