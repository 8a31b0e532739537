//! The tool that shows a type with the two generations above it. It goes by the text, so it suits any language
//! that declares types with a keyword.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Fs, Grep};
use harness_seams::tools::{Call, Tool};
use regex_lite::Regex;

use crate::discovery::DISCOVERY;
use crate::{invalid, shortened};

pub const NAME: &str = "class_hierarchy";
const GENERATIONS: usize = 2;
const MAX_TYPES: usize = 12;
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
            report.push(format!("[`{name}` is not declared in this project.]"));
        }
        for Declaration { place, text, parents } in found {
            let role = ["", "parent ", "grandparent "][generation];
            report.push(format!(
                "{role}{name}, at {place}:\n{}",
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

struct Declaration {
    place: String,
    text: String,
    parents: Vec<String>,
}

async fn declarations(cx: &Context, name: &str) -> Result<Vec<Declaration>> {
    let (fs, mut found) = (cx.service::<Fs>(), Vec::new());
    // What precedes the keyword can't be a comment or a string.
    let pattern = format!(
        r#"^[\w\s@()]*\b(class|interface|record|struct|enum|trait|object|type)\s+{name}\b"#
    );
    for file in fs
        .grep(Grep::new(pattern).glob(SOURCES.to_owned()).first_only(true).limit(MAX_NAMESAKES))
        .await?
        .items
    {
        let source =
            harness_encoding::decode(&fs.read_bytes(&file.path).await?).unwrap_or_default();
        let lines = Vec::from_iter(source.lines());
        let Some(at) =
            file.lines.first().map(|line| line.number as usize - 1).filter(|at| *at < lines.len())
        else {
            continue;
        };
        let is_indented = file.path.ends_with(".py") || file.path.ends_with(".rb");
        let own = lines[at..][..length(&lines[at..], is_indented)].join("\n");
        let is_apart =
            |line: &&&str| line.trim().is_empty() || line.trim_end().ends_with([';', '{', '}']);
        // Annotations and attributes hold a controller's prefix and the wire's names.
        let above = lines[..at].iter().rev().take(30).take_while(|line| !is_apart(line)).count();
        let text = [&lines[at - above..at], &[&*own]].concat().join("\n");
        found.push(Declaration {
            place: format!("{}:{}", file.path, at + 1),
            parents: parents(&own, name, is_indented)?,
            text,
        });
    }
    Ok(found)
}

/// How many of `lines` the declaration at their start takes.
fn length(lines: &[&str], is_indented: bool) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    if is_indented {
        let is_within = |line: &&&str| {
            line.trim().is_empty()
                || indent(line) > indent(lines[0])
                || line.trim_start().starts_with(')')
        };
        return 1 + lines[1..].iter().take_while(is_within).count();
    }
    let mut depth = 0;
    let is_last = |line: &&str| {
        depth +=
            line.matches(['{', '(']).count() as isize - line.matches(['}', ')']).count() as isize;
        depth <= 0 && (line.trim().is_empty() || line.contains(['}', ';']))
    };
    lines.iter().position(is_last).map_or(lines.len(), |last| last + 1)
}

/// Those that its head names, those that serde flattens into it, and those that Go embeds.
fn parents(declaration: &str, name: &str, is_indented: bool) -> Result<Vec<String>> {
    let after = Regex::new(&format!(r"\b{name}\b"))?
        .find(declaration)
        .map_or("", |it| &declaration[it.end()..]);
    let ruby = after.trim_start().strip_prefix("< ").and_then(|rest| rest.lines().next());
    let (mut head, mut depth) = (String::new(), 0);
    for character in ruby.unwrap_or(after).chars() {
        match character {
            '(' | ')' if is_indented => head.push(' '),
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth -= 1,
            '{' | ';' if depth <= 0 => break,
            ':' if is_indented && ruby.is_none() => break,
            _ if depth <= 0 => head.push(character),
            _ => {}
        }
    }
    let words = head
        .split(|it: char| !is_word(it) && !".:\\".contains(it))
        .take_while(|word| !["where", "permits"].contains(word));
    let mut all = Vec::from_iter(words.filter_map(|word| word.rsplit(['.', ':', '\\']).next()));
    let within = Regex::new(
        r"(?m)flatten\b[^\]]*\]\s*(?:pub(?:\(\w+\))?\s+)?\w+\s*:\s*(?:Option<)?(?:\w+::)*(\w+)|^\t\*?(?:\w+\.)?([A-Z]\w*)\s*$",
    )?;
    all.extend(
        within
            .captures_iter(after)
            .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())),
    );
    Ok(all
        .into_iter()
        .filter(|word| word.starts_with(char::is_uppercase))
        .map(String::from)
        .collect())
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
