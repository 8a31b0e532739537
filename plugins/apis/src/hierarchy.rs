//! The tool that shows a type with the two generations above it. It goes by the text, so it suits any language
//! that declares types with a keyword.

mod declaration;

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Fs, Grep};
use harness_seams::tools::{Call, Tool};

use crate::discovery::DISCOVERY;
use crate::{invalid, shortened};
use declaration::{Declaration, is_word};

pub const NAME: &str = "class_hierarchy";
const GENERATIONS: usize = 2;
const MAX_TYPES: usize = 12;
const MAX_FILES: usize = 20;
const MAX_NAMESAKES: usize = 3;
const MAX_DECLARATION_BYTES: usize = 8000;
const SOURCES: &str = "**/*.{java,kt,scala,groovy,cs,ts,tsx,js,mjs,py,rb,php,go,rs,swift,dart}";

/// Show the source of a class, struct or interface, and of its parents and theirs. Use it for inherited fields and routes.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Its name.
    name: String,
}

pub fn tool() -> Tool<NoConfig> {
    let claims = async |call: Call, _: Args| Ok(vec![Claim::read(&call, ".").await?]);
    Tool::new(NAME, run).read_only().subject("name").claims(claims).only_for(DISCOVERY)
}

async fn run(call: Call, args: Args) -> Result<String> {
    let name = args.name.rsplit(['.', ':', '\\']).next().unwrap_or_default().trim();
    if name.is_empty() || name.len() > 200 || !name.chars().all(is_word) {
        return Err(invalid("`name` must be one type's name, with no type arguments"));
    }
    let (mut waiting, mut seen) = (VecDeque::from([(name.to_owned(), 0)]), vec![name.to_owned()]);
    let mut report = Vec::new();
    while let Some((name, generation)) = waiting.pop_front() {
        if generation > GENERATIONS || report.len() >= MAX_TYPES {
            report.push(format!("[`{name}` is further up, and is not shown.]"));
            continue;
        }
        let found = declarations(&call, &name).await?;
        if found.is_empty() {
            report
                .push(format!("[`{name}` was not found. It may be a library's; `grep` can tell.]"));
        }
        for (path, Declaration { line, text, parents }) in found {
            let role = ["", "parent ", "grandparent "][generation];
            report.push(format!(
                "{role}{name}, at {path}:{line}:\n{}",
                shortened(&text, MAX_DECLARATION_BYTES)
            ));
            for parent in parents.into_iter().take(MAX_TYPES) {
                if !seen.contains(&parent) {
                    seen.push(parent.clone());
                    waiting.push_back((parent, generation + 1));
                }
            }
        }
    }
    Ok(report.join("\n\n"))
}

async fn declarations(cx: &Context, name: &str) -> Result<Vec<(String, Declaration)>> {
    let (fs, mut found) = (cx.service::<Fs>(), Vec::new());
    let grep = Grep::new(declaration::pattern(name))
        .glob(SOURCES.to_owned())
        .first_only(true)
        .limit(MAX_FILES);
    for file in fs.grep(grep).await?.items {
        let source =
            harness_encoding::decode(&fs.read_bytes(&file.path).await?).unwrap_or_default();
        found.extend(declaration::find(&source, &file.path, name)?.map(|it| (file.path, it)));
        if found.len() == MAX_NAMESAKES {
            break;
        }
    }
    Ok(found)
}
