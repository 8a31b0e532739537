//! Sends a request and follows its answer. It is sent again only where the protocol asks for
//! that: without reasoning that the provider no longer accepts, or to go on after a pause.

use std::time::Duration;

use futures::stream;
use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, Response};
use harness_seams::llm::{Adapter, Adapters, Completion, Dispatch, Event};
use harness_seams::message::{Message, Origin, Role};
use harness_seams::scope::SESSION;
use serde::de::DeserializeOwned;

use crate::cache::Cache;
use crate::peer::Peer;
use crate::prompt::{Prompt, UNBINDS};
use crate::reader::Reader;
use crate::{Answer, Ask, Dialect, Ending, Fields, Settings, failure};

const MAX_ERROR_BYTES: usize = 64 * 1024;
/// How long an error's body is waited for. Its status says enough without it.
const ERROR_WAIT: Duration = Duration::from_secs(3);
const MAX_PAUSES: u32 = 8;

/// Adds the adapter that speaks `D`.
pub fn contribute<D: Dialect>(cx: &Context) -> Result<()> {
    let cache = Arc::new(Cache::default());
    let stream = cx.handler(move |cx, dispatch| send::<D>(cx, cache.clone(), dispatch));
    cx.contribute::<Adapters>(&Adapter::new(D::NAME, stream)).map(drop)
}

struct Exchange<D> {
    cx: Context,
    cache: Arc<Cache>,
    dispatch: Dispatch,
    dialect: D,
    settings: Settings,
    peer: Arc<Peer>,
    /// The provider refused the bound reasoning, which has been left out since.
    unbound: bool,
    /// The answer up to its last pause.
    paused: Option<Answer>,
    pauses: u32,
}

/// A request that the provider has accepted.
struct Open<D: Dialect> {
    prompt: Prompt,
    reader: Reader<D::Decoder>,
}

async fn send<D: Dialect>(
    cx: Context,
    cache: Arc<Cache>,
    dispatch: Dispatch,
) -> Result<Stream<Event>> {
    let (dialect, settings) = (options(&dispatch, D::NAME)?, options(&dispatch, D::NAME)?);
    let peer = Arc::new(Peer::new::<D>(&dispatch, &settings));
    let mut exchange = Exchange::<D> {
        cx: cx.clone(),
        cache,
        dispatch,
        dialect,
        settings,
        peer,
        unbound: false,
        paused: None,
        pauses: 0,
    };
    let open = exchange.open().await.map_err(|error| exchange.peer.without_key(error))?;
    let batches = stream::unfold(Some((exchange, open)), |state| async {
        let (mut exchange, mut open) = state?;
        let more = open.reader.read().await;
        let mut events = Vec::from_iter(open.reader.fresh().map(Ok));
        let next = match more {
            Ok(true) => Ok(Some(open)),
            Ok(false) => exchange.close(open, &mut events).await,
            Err(error) => Err(error),
        };
        let next = next.map_err(|error| exchange.peer.without_key(error));
        let next = next.map_err(|error| events.push(Err(error))).ok().flatten();
        Some((events, next.map(|open| (exchange, open))))
    });
    Ok(cx.stream(batches.flat_map(stream::iter)))
}

fn options<T: Default + DeserializeOwned>(dispatch: &Dispatch, adapter: &str) -> Result<T> {
    let options = Option::<T>::deserialize(&dispatch.options)
        .map_err(|error| Error::config(format!("bad options for `{adapter}`: {error}")))?;
    Ok(options.unwrap_or_default())
}

impl<D: Dialect> Exchange<D> {
    async fn open(&mut self) -> Result<Open<D>> {
        loop {
            let request = &self.dispatch.request;
            let prompt = Prompt::convert(request, &self.dialect, &self.settings, &self.cache)?;
            let (fields, resumes) = (self.fields(&prompt), self.paused.is_some());
            let body = prompt.body(&self.dialect, fields, &self.dispatch.body, resumes)?;
            let post =
                Request::new("POST", &self.peer.url).headers(self.headers()).body(Blob::from(body));
            let mut response = self.cx.service::<Http>().send(post).await?;
            if (200..300).contains(&response.status) {
                let decoder = D::decoder(&self.settings);
                let reader = Reader::new(&self.cx, self.peer.clone(), response.body, decoder);
                return Ok(Open { prompt, reader });
            }
            let body = error_body(&self.cx, &mut response).await?;
            if !(prompt.has_bound_reasoning() && !self.unbound && failure::is_stale(&body)) {
                return Err(failure::refused(&self.peer, &response, &body));
            }
            tracing::info!("the provider refused earlier reasoning, which is now left out");
            self.unbound = true;
            self.dispatch.request.epoch_start = self.dispatch.request.messages.len();
        }
    }

    /// Adds the completion to `events`, or opens the rest of an answer that was paused.
    async fn close(
        &mut self,
        Open { prompt, reader }: Open<D>,
        events: &mut Vec<Result<Event>>,
    ) -> Result<Option<Open<D>>> {
        let mut answer = reader.finish()?;
        answer.check_calls(|id| prompt.has_call(id));
        if let Some(start) = self.paused.take() {
            answer.follow(start);
            self.dispatch.request.messages.pop();
        }
        // With no count, hidden reasoning may have used up a limit, if one was set.
        let is_unlimited = self.settings.max_output_tokens.is_none();
        let wrote_nothing = answer.parts.is_empty()
            && answer.usage.map_or(is_unlimited, |it| it.output_tokens == 0);
        if answer.ending == Ending::Window || answer.ending == Ending::Length && wrote_nothing {
            return Err(failure::no_room(&self.peer));
        }
        let route = &self.dispatch.request.header.route;
        let message =
            Message::new(Role::Assistant, []).origin(Origin::new(&route.provider, &route.model));
        if answer.is_paused() && self.pauses < MAX_PAUSES {
            let mut so_far = message;
            so_far.parts.clone_from(&answer.parts);
            self.dispatch.request.messages.push(Blob::from_json(&so_far)?);
            (self.paused, self.pauses) = (Some(answer), self.pauses + 1);
            return self.open().await.map(Some);
        }
        let mut message = message.opaque(answer.opaque);
        message.parts = answer.parts;
        if self.unbound {
            message.opaque[UNBINDS] = json!(true);
        }
        let completion = Completion::new(message, answer.ending.stop()).usage(answer.usage);
        events.push(Ok(Event::Done(completion)));
        Ok(None)
    }

    fn fields(&self, prompt: &Prompt) -> Fields {
        let (header, scope) = (&self.dispatch.request.header, self.cx.scope());
        let session = scope.labels.get(SESSION).map(String::as_str);
        let model = &header.route.model;
        let mut fields =
            Fields::from_iter([("model".into(), json!(model)), ("stream".into(), json!(true))]);
        fields.extend(self.dialect.fields(&Ask { header, settings: &self.settings, session }));
        fields.extend(self.settings.quirk_fields(model, prompt.has_tools()));
        fields
    }

    fn headers(&self) -> Vec<(String, String)> {
        let key = self.dispatch.api_key.as_ref().map(|key| {
            let name = self.settings.key_header.as_deref().unwrap_or(D::KEY_HEADER);
            let scheme = if name.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
            (name.to_owned(), format!("{scheme}{}", key.expose()))
        });
        let fixed = [("content-type", "application/json")].iter().chain(D::HEADERS);
        let own = fixed.map(|&(name, value)| (name.to_owned(), value.to_owned())).chain(key);
        let extra = &self.dispatch.headers;
        own.filter(|(own, _)| !extra.iter().any(|(name, _)| name.eq_ignore_ascii_case(own)))
            .chain(extra.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())))
            .collect()
    }
}

pub(crate) async fn error_body(cx: &Context, response: &mut Response) -> Result<String> {
    let mut body = Vec::new();
    let read = async {
        while let Some(Ok(more)) = response.body.next().await {
            body.extend(more.iter().take(MAX_ERROR_BYTES - body.len()));
            if body.len() == MAX_ERROR_BYTES {
                break;
            }
        }
    };
    let _ = cx.unless_cancelled(cx.timeout(ERROR_WAIT, read)).await?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}
