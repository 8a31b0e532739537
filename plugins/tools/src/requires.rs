//! Hides each tool that requires a hidden or absent one, until nothing changes.

use crate::catalog::Registered;

/// Tools that only require each other stay. A round judges by the round before, so not even the
/// reasons depend on the order of the tools.
pub fn propagate(tools: &mut [Registered]) {
    loop {
        let find = |name: &str| tools.iter().find(|each| each.tool.is_named(name));
        let lack = |name: &String| match find(name) {
            None => Some(format!("it requires `{name}`, which no row adds")),
            Some(other) if other.is_offered() => None,
            Some(_) => Some(format!("it requires `{name}`, which is hidden")),
        };
        let visible = tools.iter().enumerate().filter(|(_, each)| each.hidden.is_none());
        let lost: Vec<(usize, String)> = visible
            .filter_map(|(at, each)| Some((at, each.tool.requires.iter().find_map(lack)?)))
            .collect();
        if lost.is_empty() {
            return;
        }
        for (at, reason) in lost {
            tools[at].hidden = Some(reason);
        }
    }
}
