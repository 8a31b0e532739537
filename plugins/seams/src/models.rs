//! The models besides the one that chats. Each capability has its own provider, key and limit.

use harness_sdk::prelude::*;
use harness_sdk::{List, Secret};

use crate::llm::Route;
use crate::session::events::Notice;

service! {
    /// Takes each job to the model that is configured for it. Where there is none, a method fails
    /// with `config`, and sends nothing.
    pub struct Models = "models" version 1;
    pub trait ModelsProvider {
        /// Every capability, with what serves it. It sends nothing.
        fn assignments(()) -> Vec<Assignment>;
        /// The route of `cheap`, `vision`, `classifier` or `realtime`, for [`Llm`](crate::llm::Llm),
        /// if that is configured.
        fn route(Capability) -> Option<Route>;
        /// One vector for each text, in order.
        fn embed(Texts) -> Embeddings;
        /// Every document, best first.
        fn rerank(Ranking) -> Vec<Scored>;
        /// Every label, best first.
        fn classify(Labelling) -> Vec<Scored>;
        /// What is said in a recording.
        fn transcribe(Recording) -> String;
        /// Speech, an image or a video. A cancel ends the job.
        fn generate(Commission) -> Blob;
    }
}

/// What does the work: a vendor's protocols, or models in this process.
pub struct Backends;

impl List for Backends {
    const NAME: &'static str = "models/backends";
    type Item = Backend;
}

/// The capabilities that the user has configured, for a tool that [wants](crate::tools::Want) one.
pub struct Configured;

impl List for Configured {
    const NAME: &'static str = "models/configured";
    type Item = Capability;
}

/// The `source` of a message in which the vision model describes what the user sent.
pub const VISION_SOURCE: &str = "vision";

/// What a model is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Capability {
    /// A turn's steps.
    Chat,
    /// Summaries and extraction.
    Cheap,
    /// Describing images for a chat model that is blind.
    Vision,
    /// Text as vectors.
    Embedding,
    /// Ordering documents by how well they answer a query.
    Rerank,
    /// Choosing among labels.
    Classifier,
    /// Speech to text.
    Transcription,
    /// Text to speech.
    Speech,
    /// A spoken conversation.
    Realtime,
    /// Making images.
    Image,
    /// Making videos.
    Video,
    /// One of a later version.
    #[serde(other)]
    Unknown,
}

impl Capability {
    /// Its name in JSON and in config.
    pub fn name(self) -> String {
        json!(self).as_str().unwrap_or_default().into()
    }
}

record! {
    /// What serves one capability.
    #[derive(Clone)]
    pub struct Assignment {
        /// Which.
        capability: Capability,
    } optional {
        /// The provider's name; empty if none is configured.
        provider: String,
        /// The model's name.
        model: String,
        /// How many of its requests may run at once, if there is a limit.
        concurrency: Option<u32>,
        /// Why it can't work as it is configured.
        error: Option<Error>,
    }

    /// Does some of the jobs. Each request that it gets has its `access` set, and is within the limits.
    #[derive(Clone)]
    pub struct Backend {
        /// A provider with this name, or a preset that names it, is served by it.
        name: String,
    } optional {
        /// Gives one vector for each text, of any length.
        embed: Option<Handler<Texts, Vec<Vec<f32>>>>,
        /// Gives one score for each document.
        rerank: Option<Handler<Ranking, Vec<f32>>>,
        /// Gives one score for each label.
        classify: Option<Handler<Labelling, Vec<f32>>>,
        /// Gives what is said.
        transcribe: Option<Handler<Recording, String>>,
        /// Gives the file.
        generate: Option<Handler<Commission, Blob>>,
    }

    /// The model, and how to reach it. The router sets it for a backend; a caller's is ignored.
    #[derive(Clone, Default, PartialEq)]
    pub struct Access {} optional {
        /// The model's name.
        model: String,
        /// Where it is configured, such as `llm.embedding`, for error messages.
        table: String,
        /// What precedes the protocol's own path.
        base_url: String,
        /// The key, if the provider takes one.
        api_key: Option<Secret>,
        /// Where that key came from, or would come from.
        key_source: String,
        /// Further headers.
        headers: Vec<(String, Secret)>,
        /// Further fields for the body; `null` removes one.
        body: serde_json::Map<String, Value>,
        /// The provider's quirks, and `batch_size`.
        options: Value,
    }

    /// Asks for embeddings.
    #[derive(Clone)]
    pub struct Texts {
        /// At most 100,000.
        texts: Vec<String>,
    } optional {
        /// They are queries, and not what queries are to find. Some models tell the two apart.
        are_queries: bool,
        /// For a backend.
        access: Access,
    }

    /// Vectors of one size, each of length 1 or 0.
    #[derive(Clone, PartialEq)]
    pub struct Embeddings {
        /// `PROVIDER/MODEL`. Vectors can be compared only if this and their size are the same.
        model: String,
        /// One for each text.
        vectors: Vec<Vec<f32>>,
    }

    /// Asks which documents answer a query.
    #[derive(Clone)]
    pub struct Ranking {
        /// What is sought.
        query: String,
        /// At most 100,000.
        documents: Vec<String>,
    } optional {
        /// For a backend.
        access: Access,
    }

    /// Asks which label fits a text.
    #[derive(Clone)]
    pub struct Labelling {
        /// What to label.
        text: String,
        /// 2 to 100, each of which completes "This text is …", such as `a complaint`.
        labels: Vec<String>,
    } optional {
        /// For a backend.
        access: Access,
    }

    /// A document or a label, and how well it fits.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Scored {
        /// Its place in the request, from 0.
        index: usize,
        /// Higher is better. It is from 0 to 1, unless a server has its own scale.
        score: f32,
    }

    /// Asks for a transcript.
    #[derive(Clone)]
    pub struct Recording {
        /// A whole file, of a kind that [`sniff_audio`](crate::media::sniff_audio) knows.
        bytes: Blob,
    } optional {
        /// The spoken language, such as `en`. Without it the model finds that out.
        language: String,
        /// For a backend.
        access: Access,
    }

    /// Asks for speech, an image or a video.
    #[derive(Clone)]
    pub struct Commission {
        /// `speech`, `image` or `video`.
        capability: Capability,
        /// What to say, or to show.
        prompt: String,
    } optional {
        /// For speech: the file's format, such as `mp3` or `wav`.
        format: String,
        /// For speech: the provider's name for a voice.
        voice: String,
        /// For an image or a video: `WIDTHxHEIGHT`.
        size: String,
        /// For a video: its length.
        seconds: Option<u32>,
        /// Is told how a long job stands.
        progress: Option<Handler<Notice, ()>>,
        /// For a backend.
        access: Access,
    }
}

impl Models {
    /// The route of the cheap model, if there is one and this service has a provider.
    pub async fn cheap(&self) -> Result<Option<Route>> {
        match self.route(Capability::Cheap).await {
            Err(error) if error.is(code::UNAVAILABLE) => Ok(None),
            route => route,
        }
    }
}
