//! Keeps one model of a kind in memory, and runs one job on it at a time.

use std::path::Path;

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use harness_hub::{Recipe, Settings, memory};
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::Mutex;
use tokenizers::Tokenizer;

const MAX_SIZE: u64 = 10_000;

pub trait Model: Sized + Send + 'static {
    /// The files that it needs besides its config and weights, and those that it may have.
    const FILES: (&[&str], &[&str]);
    /// Judges it by `config.json` alone.
    fn vet(folder: &Path) -> Result<()>;
    fn load(folder: &Path) -> Result<Self>;
}

pub struct Slot<M> {
    settings: Arc<Settings>,
    /// With its name.
    loaded: Arc<Mutex<Option<(String, M)>>>,
}

impl<M: Model> Slot<M> {
    pub fn new(settings: &Arc<Settings>) -> Arc<Self> {
        Arc::new(Self { settings: settings.clone(), loaded: Arc::default() })
    }

    pub fn run<T: Send + 'static, F: FnOnce(&Context, &mut M) -> Result<T> + Send + 'static>(
        &self,
        cx: Context,
        name: String,
        job: F,
    ) -> impl Future<Output = Result<T>> + Send + use<M, T, F> {
        let (settings, loaded) = (self.settings.clone(), self.loaded.clone());
        async move {
            let mut loaded = cx.unless_cancelled(loaded.lock_owned()).await?;
            let mut model = match loaded.take().filter(|(had, _)| *had == name) {
                Some((_, model)) => model,
                None => Self::load(&cx, &settings, &name).await?,
            };
            let own = cx.clone();
            cx.blocking(move || {
                let answer = job(&own, &mut model);
                *loaded = Some((name, model));
                answer
            })
            .await
        }
    }

    async fn load(cx: &Context, settings: &Settings, name: &str) -> Result<M> {
        let (files, extras) = M::FILES;
        let finish = |_: &Context, folder: &Path| M::load(folder).map(drop);
        let recipe = Recipe { files, extras, advice: String::new(), vet: M::vet, finish };
        let found = harness_hub::obtain(cx, settings, name, recipe).await?;
        let path = found.path.clone();
        cx.blocking(move || M::load(&path)).await.map_err(|error| found.blame(error))
    }
}

/// At full precision, since scores are to equal the reference's.
pub fn weights(folder: &Path) -> Result<VarBuilder<'static>> {
    let mut tensors = std::collections::HashMap::new();
    for file in harness_hub::weights(folder)? {
        memory::require(file.metadata()?.len().saturating_mul(3), "the model")?;
        let name = file.file_name().unwrap_or_default().display();
        let damaged =
            |cause| Error::failed(format!("{name} is no whole safetensors file: {cause}"));
        tensors.extend(candle_core::safetensors::load(&file, &Device::Cpu).map_err(damaged)?);
    }
    Ok(VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu))
}

pub fn tokenizer(folder: &Path) -> Result<Tokenizer> {
    Tokenizer::from_file(folder.join("tokenizer.json"))
        .map_err(|cause| failed(cause).context("tokenizer.json"))
}

pub fn failed(cause: tokenizers::Error) -> Error {
    Error::failed(cause.to_string())
}

pub fn go_on(cx: &Context) -> Result<()> {
    if cx.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
}

/// candle trusts a config's sizes, and would divide by 0 or fill the memory.
pub fn check_sizes(config: &Value, keys: &[&str]) -> Result<()> {
    match keys
        .iter()
        .find(|key| !config[**key].as_u64().is_some_and(|it| (1..=MAX_SIZE).contains(&it)))
    {
        Some(key) => Err(Error::failed(format!("its `{key}` is missing or absurd"))),
        None => Ok(()),
    }
}
