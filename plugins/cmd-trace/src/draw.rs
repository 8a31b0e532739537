//! The tree as text.

use harness_sdk::command::printable;

use harness_trace::tree::Node;

/// These go without saying.
const USUAL: [&str; 4] = ["ok", "completed", "end", "tool_calls"];
const BODY_CHARACTERS: usize = 100;
const NAME_CHARACTERS: usize = 80;

struct Line {
    label: String,
    /// Time, tokens and cost. A body's line has none.
    figures: Option<[String; 3]>,
}

pub fn tree(top: &Node) -> String {
    let mut lines = Vec::new();
    add(&mut lines, top, "", "");
    let rows = || lines.iter().filter_map(|line| Some((&line.label, line.figures.as_ref()?)));
    let label_width = rows().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
    let [time, tokens] =
        [0, 1].map(|at| rows().map(|(_, figures)| figures[at].len()).max().unwrap_or(0));
    let drawn = lines.iter().map(|Line { label, figures }| match figures {
        Some([took, used, cost]) => {
            format!("{label:label_width$}  {took:>time$}  {used:>tokens$}  {cost}")
        }
        None => label.clone(),
    });
    drawn.map(|line| format!("{}\n", line.trim_end())).collect()
}

fn add(lines: &mut Vec<Line>, node: &Node, lead: &str, indent: &str) {
    let kind = node.kind.as_str().unwrap_or_default();
    let name = if kind == "session" { &node.trace_id } else { &node.name };
    let status = Some(&node.status).filter(|status| !USUAL.contains(&status.as_str()));
    let notes = [Some(&node.purpose), status, Some(&node.error).filter(|it| status != Some(it))];
    let notes =
        Vec::from_iter(notes.into_iter().flatten().filter(|it| !it.is_empty()).map(String::as_str))
            .join(", ");
    let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
    let label = format!("{lead}{kind} {}", flat(&format!("{name}{notes}"), NAME_CHARACTERS));
    lines.push(Line { label, figures: Some(figures(node)) });

    let bar = if node.children.is_empty() { "   " } else { "│  " };
    let session = if kind == "child" { &node.trace_id } else { "" };
    for (mark, text) in [("session", session), ("in:", &node.input), ("out:", &node.output)] {
        if !text.is_empty() {
            lines.push(Line {
                label: format!("{indent}{bar}{mark} {}", flat(text, BODY_CHARACTERS)),
                figures: None,
            });
        }
    }
    for (at, child) in node.children.iter().enumerate() {
        let (lead, more) =
            if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        add(lines, child, &format!("{indent}{lead}"), &format!("{indent}{more}"));
    }
}

fn figures(node: &Node) -> [String; 3] {
    let time = match node.duration_ms {
        ms @ ..1000 => format!("{ms} ms"),
        ms @ ..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        ms => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    };
    if node.requests == 0 {
        return [time, String::new(), String::new()];
    }
    let cost = match node.cost {
        Some(dollars) if dollars > 0.0 && dollars < 0.001 => format!("${dollars:.6}"),
        Some(dollars) => format!("${dollars:.4}"),
        None => "cost unknown".into(),
    };
    [time, node.usage.to_string(), cost]
}

/// On one line, and harmless to a terminal.
fn flat(text: &str, most: usize) -> String {
    let words = Vec::from_iter(text.split_whitespace().take(most)).join(" ");
    let cut = if words.chars().count() > most { "…" } else { "" };
    printable(&format!("{words:.most$}{cut}")).into()
}
