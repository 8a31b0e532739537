//! A harness plugin with one tool.

use harness_sdk::prelude::*;
use harness_seams::tools::{Call, Tool, Tools};

plugin! {
    name: "{{name}}",
    config: Config,
    needs: [Tools],
    // A tool that is not `read_only` asks for approval before it runs.
    adds: [Tool::new("greet", greet).read_only()],
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The word to greet with. Default: Hello.
    greeting: Option<String>,
}

// The model reads the doc comments of this struct and its fields.
/// Greet someone by name.
#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

async fn greet(call: Call<Config>, Greet { name }: Greet) -> Result<String> {
    let greeting = call.config().greeting.as_deref().unwrap_or("Hello");
    Ok(format!("{greeting}, {name}!"))
}

#[cfg(test)]
mod tests {
    use harness_testkit::Bench;

    use super::*;

    #[tokio::test]
    async fn greets_with_the_configured_word() -> Result<()> {
        let config = json!({"greeting": "Welcome"});
        let bench = Bench::rig().plugin(&PLUGIN, config).start().await?;
        let output = bench.call_tool("greet", json!({"name": "Ada"})).await?;
        assert_eq!(output.text, "Welcome, Ada!");
        Ok(())
    }
}
