//! Assembles the system prompt from ordered sections.

use harness_sdk::prelude::*;
use harness_seams::prompt::{Prompt, PromptProvider, Render, Sections};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// What the prompt begins with, for any model. Default: `usual` or `brief`.
    text: Option<String>,
    /// The profile's own beginning.
    usual: String,
    /// The same for a small model, which a long prompt confuses. Default: `usual`.
    brief: Option<String>,
    /// What it ends with, after every plugin's section.
    append: String,
}

#[async_trait]
impl PromptProvider for Config {
    async fn render(&self, cx: Context, request: Render) -> Result<String> {
        let mut sections = cx.list::<Sections>().await?;
        sections
            .retain(|section| section.item.tools.iter().all(|tool| request.tools.contains(tool)));
        sections.sort_by_key(|section| section.item.order);
        let beginning = self.text.as_ref().or(self.brief.as_ref().filter(|_| request.brief));
        let mut paragraphs = vec![beginning.unwrap_or(&self.usual).clone()];
        for section in sections {
            paragraphs.push(section.item.text);
            if let Some(compute) = section.item.compute {
                let failed = |error: Error| {
                    error.context(format!("`{}` failed to write its prompt section", section.row))
                };
                paragraphs.push(compute.call(&cx, &request).await.map_err(failed)?);
            }
        }
        paragraphs.push(request.guide);
        paragraphs.extend([self.append.clone(), request.instructions]);
        let paragraphs = paragraphs.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        Ok(paragraphs.collect::<Vec<_>>().join("\n\n"))
    }
}

plugin! {
    name: "prompt",
    config: Config,
    provides: [Prompt],
    start: async |cx: Context, config: Arc<Config>| cx.provide::<Prompt>(config),
}
