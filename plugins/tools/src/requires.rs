//! Hides each tool that requires a hidden or absent one, until nothing changes.

use std::collections::HashMap;

use harness_seams::tools::ToolEntry;

/// `hidden` has the reason for each tool that is. Tools that only require each other stay. A round
/// judges by the round before, so not even the reasons depend on the order of the tools.
pub fn propagate(tools: &[&ToolEntry], hidden: &mut [Option<String>]) {
    let places: HashMap<&str, usize> =
        tools.iter().enumerate().map(|(at, tool)| (tool.spec.name.as_str(), at)).collect();
    loop {
        let lack = |name: &String| match places.get(name.as_str()) {
            None => Some(format!("it requires `{name}`, which no row adds")),
            Some(&at) => {
                hidden[at].as_ref().map(|_| format!("it requires `{name}`, which is hidden"))
            }
        };
        let visible = tools.iter().enumerate().filter(|(at, _)| hidden[*at].is_none());
        let lost: Vec<(usize, String)> = visible
            .filter_map(|(at, tool)| Some((at, tool.requires.iter().find_map(lack)?)))
            .collect();
        if lost.is_empty() {
            return;
        }
        for (at, reason) in lost {
            hidden[at] = Some(reason);
        }
    }
}
