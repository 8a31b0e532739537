use harness_embed::prelude::*;

/// Look up how many of an article are in stock.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The article's name.
    article: String,
}

async fn in_stock(_: Call, args: Args) -> Result<String> {
    Ok(format!("{}: 12 in stock", args.article))
}

#[tokio::main]
async fn main() -> Result<()> {
    let harness = Harness::builder("chat")
        .environment()
        .set("agent-loop.max_steps", 10)
        .tool(Tool::new("in_stock", in_stock))
        .on_approval(async |asked: Pending| asked.call.name == "in_stock")
        .start()
        .await?;
    let mut session = harness.session().await?;
    let mut turn = session.stream("Do we have any bolts?").await?;
    while let Some(event) = turn.next().await {
        if let Event::Text(text) = event {
            print!("{text}");
        }
    }
    println!("\n{:?}", turn.outcome().await?.status);
    harness.shutdown().await;
    Ok(())
}
