//! The system prompt: ordered sections that stay the same from step to step.

use harness_sdk::prelude::*;
use harness_sdk::{Addition, List};

service! {
    /// Assembles the system prompt.
    pub struct Prompt = "prompt" version 1;
    pub trait PromptProvider {
        /// The prompt for a turn in this call's scope.
        fn render(Render) -> String;
    }
}

/// The prompt's sections.
pub struct Sections;

impl List for Sections {
    const NAME: &'static str = "prompt/sections";
    type Item = Section;
}

record! {
    /// Asks for the prompt.
    #[derive(Clone, Default)]
    pub struct Render {} optional {
        /// The names of the tools that the turn offers.
        tools: Vec<String>,
        /// The snapshot's [`guide`](crate::tools::Snapshot::guide), to follow the sections.
        guide: String,
        /// The turn's own [`instructions`](crate::agent::Turn::instructions), to come last.
        instructions: String,
        /// The model is [small](crate::llm::Route::brief): a section should say only what it must.
        brief: bool,
    }

    /// A part of the prompt. Text that changes often spoils the provider's cache: send that as a
    /// message, from [`PreStep`](crate::agent::PreStep).
    #[derive(Clone)]
    pub struct Section {
        /// What it says.
        text: String,
    } optional {
        /// Lower comes first; equals go by row order.
        order: i32,
        /// It is left out unless all of these tools are offered.
        tools: Vec<String>,
        /// Adds text that depends on the scope. Called once a turn.
        compute: Option<Handler<Render, String>>,
    }
}

impl<C> Addition<C> for Section {
    fn add(self, cx: &Context, _: &Arc<C>) -> Result<()> {
        cx.contribute::<Sections>(&self).map(drop)
    }
}
