//! Finds one type's declaration in a file, and the types that it builds on.

use harness_sdk::Result;
use regex_lite::{Captures, Regex};

const MAX_LINES_ABOVE: usize = 40;
const STRINGS: &str = r#"""".*?"""|"(?:\\.|[^"\\\n])*"|`[^`]*`"#;

pub struct Declaration {
    /// From 1.
    pub line: usize,
    /// With its annotations, which hold a controller's prefix and the wire's names.
    pub text: String,
    pub parents: Vec<String>,
}

/// The second form is that within Go's `type ( … )`.
pub fn pattern(name: &str) -> String {
    format!(
        r"\b(class|interface|record|struct|enum|trait|object)\s+{name}\b|\btype\s+{name}\s*[^,\s}}]|^\s+{name}\s+(struct|interface)\b"
    )
}

pub fn find(source: &str, path: &str, name: &str) -> Result<Option<Declaration>> {
    let is_indented = path.ends_with(".py") || path.ends_with(".rb");
    let code = blanked(source, path, is_indented)?;
    let (lines, bare) = (Vec::from_iter(source.lines()), Vec::from_iter(code.lines()));
    let (declares, imports) = (
        Regex::new(&pattern(name))?,
        Regex::new(&format!(r"^\s*import\b|\btype\s+{name}\s+as\b"))?,
    );
    let Some(at) = bare.iter().position(|line| declares.is_match(line) && !imports.is_match(line))
    else {
        return Ok(None);
    };
    let end = at + length(&bare[at..], is_indented);
    let own = bare[at..end].join("\n");
    let keyword = declares.find(&own).map_or(0, |found| found.start());
    let after = own[keyword..].split_once(name).map_or("", |(_, after)| after);
    let text = lines.get(at - above(&bare[..at])..end).unwrap_or_default().join("\n");
    Ok(Some(Declaration {
        line: at + 1,
        text: text.trim_matches('\n').into(),
        parents: parents(after, is_indented)?,
    }))
}

/// `source` with spaces for its comments and strings, on the same lines.
fn blanked(source: &str, path: &str, is_indented: bool) -> Result<String> {
    // In Rust a quote may begin a lifetime.
    let quoted = if path.ends_with(".rs") {
        r"'(?:\\.|[^'\\\n])'"
    } else {
        r"'''.*?'''|'(?:\\.|[^'\\\n])*'"
    };
    let comments = if is_indented { r"#[^\n]*" } else { r"//[^\n]*|/\*.*?\*/" };
    let blank = |found: &Captures| found[0].replace(|it| it != '\n', " ");
    Ok(Regex::new(&format!("(?s){STRINGS}|{quoted}|{comments}"))?
        .replace_all(source, blank)
        .into_owned())
}

fn depth(line: &str) -> isize {
    line.matches(['{', '(', '[']).count() as isize - line.matches(['}', ')', ']']).count() as isize
}

/// How many of the last of `lines` are annotations, attributes or decorators, with the comments between them.
fn above(lines: &[&str]) -> usize {
    let (mut open, mut taken) = (0, 0);
    for (count, line) in (1..).zip(lines.iter().rev().take(MAX_LINES_ABOVE)) {
        open += depth(line);
        if open == 0 && line.trim_start().starts_with(['@', '#', '[']) {
            taken = count;
        } else if open >= 0 && !line.trim().is_empty() {
            break;
        }
    }
    taken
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
    let mut open = 0;
    let is_last = |line: &&str| {
        open += depth(line);
        open <= 0 && (line.trim().is_empty() || line.trim_end().ends_with(['}', ';']))
    };
    lines.iter().position(is_last).map_or(lines.len(), |last| last + 1)
}

/// Those that its head names, those that serde flattens into it, and those that Go embeds.
fn parents(after: &str, is_indented: bool) -> Result<Vec<String>> {
    let ruby = after.trim_start().strip_prefix("< ").and_then(|rest| rest.lines().next());
    let is_alias = after.trim_start().starts_with('=');
    let (mut head, mut open) = (String::new(), 0);
    for character in ruby.unwrap_or(after).replace("->", "").replace("=>", "").chars() {
        match character {
            // Parentheses hold Python's parents, and those that a function wraps, as in `extends PartialType(Dto)`.
            '(' | ')' if is_indented || open == 0 && head.contains("extends") => head.push(' '),
            '{' if open <= 0 && !is_alias => break,
            '<' | '(' | '[' | '{' => open += 1,
            '>' | ')' | ']' | '}' => open -= 1,
            ';' if open <= 0 => break,
            ':' if is_indented && ruby.is_none() => break,
            _ if open <= 0 => head.push(character),
            _ => {}
        }
    }
    let words = head
        .split(|it: char| !is_word(it) && !".:\\".contains(it))
        .take_while(|word| !["where", "permits"].contains(word));
    let mut all = Vec::from_iter(words.filter_map(|word| word.rsplit(['.', ':', '\\']).next()));
    let within = Regex::new(
        r"(?m)flatten\b[^\]]*\]\s*(?:pub(?:\(\w+\))?\s+)?\w+\s*:\s*(?:Option<)?(?:\w+::)*(\w+)|^\t+\*?(?:\w+\.)?([A-Z]\w*) *$",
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

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::find;

    /// In each, `«` and `»` mark what is shown of the type `A`.
    #[test]
    fn each_language_gives_the_whole_declaration_and_its_parents() {
        for (ending, marked, parents) in [
            (
                "java",
                "// class A is here\nimport b;\n«@Map(value = \"/a}\", produces = {\n  X\n})\n\npublic class A<T extends C> extends B<T> {\n  // 1) first :)\n  int a;\n}»\nclass Z {}",
                "B",
            ),
            (
                "cs",
                "class Z\n{\n}\n«[Route(\"a\")] public class A : B, IC\n{\n  int a;\n}»",
                "B IC",
            ),
            (
                "kt",
                "class Z(val z: Int)\n«data class A(val f: (Int) -> Unit, val l: List<X>) : B()»\n\nclass Y",
                "B",
            ),
            (
                "py",
                "class Z:\n    z = 1\n«@dataclass\nclass A(m.B, C):\n# note\n    a: int»\nclass Y: ...",
                "B C",
            ),
            (
                "ts",
                "import {\n  type A,\n} from 'a';\n«export class A extends PartialType(B) {}»",
                "PartialType B",
            ),
            ("ts", "«type A = B & {\n  a: X\n} & C;»", "B C"),
            (
                "go",
                "type (\n«\tA struct {\n\t\tB `json:\",inline\"` // all\n\t\tName string\n\t}»\n)",
                "B",
            ),
            (
                "rs",
                "«#[derive(X)] pub struct A<'a> {\n    #[serde(flatten)]\n    /// It's shared.\n    pub b: m::B<'a>,\n}»",
                "B",
            ),
            ("rb", "«class A < M::B\n  def a; end»\nend", "B"),
        ] {
            let found = find(&marked.replace(['«', '»'], ""), &format!("a.{ending}"), "A")
                .unwrap()
                .expect(marked);
            assert_eq!(
                (found.text.as_str(), found.parents.join(" ").as_str()),
                (marked.split(['«', '»']).nth(1).unwrap(), parents)
            );
        }
    }
}
