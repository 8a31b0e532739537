//! Provides `models`: takes each job to its capability's backend, and checks what comes back.

use harness_sdk::Payload;
use harness_sdk::prelude::*;
use harness_seams::llm::error::PROVIDER;
use harness_seams::llm::{LlmProvider, Route};
use harness_seams::models::{
    Access, Assignment, Backend, Backends, Capability, Commission, Embeddings, Labelling,
    ModelsProvider, Ranking, Recording, Scored, Texts,
};

use crate::config::{Config, Other};
use crate::gate::Gate;
use crate::router::{self, Router};
use crate::target::Target;

/// The backend of every provider that has an address.
const HOSTED: &str = "hosted";
const USUAL_EMBEDDING: &str = "hashed";
const BUILD_IT: &str = "it is built on demand: in the checkout, put `cargo xtask run` in place of \
    `harness`, or install it with `cargo xtask install --all`";
const MAX_TEXTS: usize = 100_000;
const MAX_LABELS: usize = 100;

pub(crate) struct Desk {
    router: Arc<Router>,
    seats: Vec<(Capability, Option<Seat>)>,
}

struct Seat {
    target: Target,
    /// Not the target's own, which a backend passes too when it asks a chat model.
    gate: Gate,
}

/// A request that a backend takes.
trait Job: Payload + Clone {
    type Answer: Payload;
    fn handler(backend: Backend) -> Option<Handler<Self, Self::Answer>>;
    fn with(self, access: Access) -> Self;
}

macro_rules! jobs {
    ($($job:ty: $handler:ident -> $answer:ty,)*) => {$(
        impl Job for $job {
            type Answer = $answer;
            fn handler(backend: Backend) -> Option<Handler<Self, $answer>> {
                backend.$handler
            }
            fn with(self, access: Access) -> Self {
                self.access(access)
            }
        }
    )*};
}

jobs! {
    Texts: embed -> Vec<Vec<f32>>,
    Ranking: rerank -> Vec<f32>,
    Labelling: classify -> Vec<f32>,
    Recording: transcribe -> String,
    Commission: generate -> Blob,
}

#[async_trait]
impl ModelsProvider for Desk {
    async fn assignments(&self, cx: Context, (): ()) -> Result<Vec<Assignment>> {
        let chat = self.router.route(cx.clone(), ()).await.map(|it| (it.provider, it.model));
        let mut all = vec![assignment(Capability::Chat, &self.router.first, chat)];
        for (capability, seat) in &self.seats {
            all.push(match seat {
                Some(Seat { target, .. }) => {
                    assignment(*capability, target, self.vet(&cx, target).await)
                }
                None => Assignment::new(*capability),
            });
        }
        Ok(all)
    }

    async fn route(&self, cx: Context, capability: Capability) -> Result<Option<Route>> {
        let Ok(Seat { target, .. }) = self.seat(&cx, capability) else { return Ok(None) };
        if target.is_sibling && self.router.has_left(&cx).await? {
            return Ok(None);
        }
        target.route(&self.router.presets).map(Some).map_err(|error| placed(&cx, capability, error))
    }

    async fn embed(&self, cx: Context, request: Texts) -> Result<Embeddings> {
        let count = at_most(request.texts.len(), MAX_TEXTS, "texts")?;
        let (model, mut vectors) = self.run(&cx, Capability::Embedding, request).await?;
        let size = vectors.first().map_or(1, Vec::len);
        let is_sound = |it: &Vec<f32>| it.len() == size && it.iter().all(|it| it.is_finite());
        if vectors.len() != count || size == 0 || !vectors.iter().all(is_sound) {
            return Err(unfit(&model, "one vector for each text, all of one size"));
        }
        for vector in &mut vectors {
            let length = vector.iter().map(|it| f64::from(*it).powi(2)).sum::<f64>().sqrt();
            let length = length.max(f64::MIN_POSITIVE);
            vector.iter_mut().for_each(|it| *it = (f64::from(*it) / length) as f32);
        }
        Ok(Embeddings::new(model, vectors))
    }

    async fn rerank(&self, cx: Context, request: Ranking) -> Result<Vec<Scored>> {
        let count = at_most(request.documents.len(), MAX_TEXTS, "documents")?;
        ranked(self.run(&cx, Capability::Rerank, request).await?, count)
    }

    async fn classify(&self, cx: Context, request: Labelling) -> Result<Vec<Scored>> {
        let count = at_most(request.labels.len(), MAX_LABELS, "labels")?;
        if count < 2 || request.labels.iter().any(|label| label.trim().is_empty()) {
            return Err(Error::new(code::INVALID, "there are not two labels to choose from")
                .remedy("give at least two, and no empty one"));
        }
        ranked(self.run(&cx, Capability::Classifier, request).await?, count)
    }

    async fn transcribe(&self, cx: Context, request: Recording) -> Result<String> {
        Ok(self.run(&cx, Capability::Transcription, request).await?.1.trim().into())
    }

    async fn generate(&self, cx: Context, request: Commission) -> Result<Blob> {
        match request.capability {
            Capability::Speech | Capability::Image | Capability::Video => {
                Ok(self.run(&cx, request.capability, request).await?.1)
            }
            _ => Err(Error::new(code::INVALID, "only speech, an image or a video can be made")),
        }
    }
}

impl Desk {
    pub fn new(router: Arc<Router>, config: &Config) -> Self {
        let seat = |capability| {
            let configured = router.assistants.iter().find(|it| it.capability == capability);
            let usual = || {
                let hashed = Other::Name(USUAL_EMBEDDING.into());
                (capability == Capability::Embedding)
                    .then(|| router.first.assistant(&router.presets, capability, &hashed))
            };
            let target = configured.cloned().or_else(usual)?;
            Some(Seat { gate: Gate::new(target.concurrency()), target })
        };
        let seats = config.capabilities().map(|(capability, _)| (capability, seat(capability)));
        Self { seats: seats.into(), router }
    }

    fn seat(&self, cx: &Context, capability: Capability) -> Result<&Seat> {
        let seat = self.seats.iter().find(|(each, _)| *each == capability);
        seat.and_then(|(_, seat)| seat.as_ref()).ok_or_else(|| {
            let (row, name) = (cx.row(), capability.name());
            let is_local = self
                .router
                .presets
                .named("local")
                .is_ok_and(|it| it.models.contains_key(&capability));
            let usual =
                if is_local { "\"local\"` for a model on this machine, or to `" } else { "" };
            Error::config(format!("no model is configured for `{name}`")).remedy(format!(
                "set `{row}.{name}` to `{usual}{{ provider = \"NAME\", model = \"NAME\" }}`"
            ))
        })
    }

    /// Gives `PROVIDER/MODEL` too.
    async fn run<J: Job>(
        &self,
        cx: &Context,
        capability: Capability,
        job: J,
    ) -> Result<(String, J::Answer)> {
        let Seat { target, gate } = self.seat(cx, capability)?;
        let reached = self.reach::<J>(cx, target).await;
        let (provider, access, handler) = reached.map_err(|error| placed(cx, capability, error))?;
        let _pass = gate.enter(cx).await?;
        let answer = router::with_key(cx, target, access.api_key.clone(), |key| {
            handler.call(cx, &job.clone().with(access.clone().api_key(key)))
        });
        Ok((format!("{provider}/{}", access.model), answer.await?))
    }

    /// The provider's name, and the means to send it such a job.
    async fn reach<J: Job>(
        &self,
        cx: &Context,
        target: &Target,
    ) -> Result<(String, Access, Handler<J, J::Answer>)> {
        let presets = &self.router.presets;
        let (provider, wanted) = match target.stranger(presets) {
            Some(name) => (name, name),
            None => {
                let preset = target.preset(presets)?;
                (&*preset.name, if preset.in_process { &preset.name } else { HOSTED })
            }
        };
        let mut backends = cx.list::<Backends>().await?.into_iter().map(|listed| listed.item);
        let Some(backend) = backends.find(|backend| backend.name == wanted) else {
            presets.named(provider)?;
            let cause = format!(
                "provider `{provider}` needs the plugin `models-{wanted}`, which is not here"
            );
            return Err(Error::config(cause).remedy(if wanted == "local" {
                BUILD_IT
            } else {
                "enable its row"
            }));
        };
        let handler = J::handler(backend).ok_or_else(|| {
            let cause =
                format!("provider `{provider}` has no models for `{}`", target.capability.name());
            Error::config(cause).remedy("choose another")
        })?;
        Ok((provider.into(), target.access(presets)?, handler))
    }

    /// The provider and the model, if a job could be sent there.
    async fn vet(&self, cx: &Context, target: &Target) -> Result<(String, String)> {
        fn named<H>((provider, access, _): (String, Access, H)) -> (String, String) {
            (provider, access.model)
        }
        match target.capability {
            Capability::Embedding => self.reach::<Texts>(cx, target).await.map(named),
            Capability::Rerank => self.reach::<Ranking>(cx, target).await.map(named),
            Capability::Classifier => self.reach::<Labelling>(cx, target).await.map(named),
            Capability::Transcription => self.reach::<Recording>(cx, target).await.map(named),
            Capability::Speech | Capability::Image | Capability::Video => {
                self.reach::<Commission>(cx, target).await.map(named)
            }
            capability => {
                let presets = &self.router.presets;
                router::adapter(cx, target.preset(presets)?, capability).await?;
                target.route(presets).map(|route| (route.provider, route.model))
            }
        }
    }
}

fn assignment(
    capability: Capability,
    target: &Target,
    named: Result<(String, String)>,
) -> Assignment {
    let assignment = Assignment::new(capability).concurrency(target.concurrency().map(u32::from));
    match named {
        Ok((provider, model)) => assignment.provider(provider).model(model),
        Err(error) => assignment.error(error),
    }
}

fn placed(cx: &Context, capability: Capability, error: Error) -> Error {
    error.at(format_args!("`{}.{}`", cx.row(), capability.name()))
}

fn at_most(count: usize, limit: usize, things: &str) -> Result<usize> {
    if count <= limit {
        return Ok(count);
    }
    Err(Error::new(code::INVALID, format!("there are {count} {things}, and the limit is {limit}"))
        .remedy("send fewer at a time"))
}

/// Equal scores keep the request's order.
fn ranked((model, scores): (String, Vec<f32>), count: usize) -> Result<Vec<Scored>> {
    if scores.len() != count || !scores.iter().all(|score| score.is_finite()) {
        return Err(unfit(&model, "one score for each"));
    }
    let mut ranked =
        Vec::from_iter((0_usize..).zip(scores).map(|(at, score)| Scored::new(at, score)));
    ranked.sort_by(|one, other| other.score.total_cmp(&one.score));
    Ok(ranked)
}

fn unfit(model: &str, wanted: &str) -> Error {
    Error::new(PROVIDER, format!("`{model}` did not give {wanted}"))
        .remedy("check that it is a model of this kind")
}
