//! Links and images. `htmd`'s own put backslashes in a URL, which a model would copy.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};

pub(super) fn anchor(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let content = handlers.walk_children(element.node, element.context).content;
    let space = |is_there: bool| if is_there { " " } else { "" };
    let (before, after) = (space(content.starts_with(' ')), space(content.ends_with(' ')));
    let (text, url) = (super::one_line(&content), destination(&element.node.attr("href")?));
    Some(format!("{before}[{text}]({url}){after}").into())
}

pub(super) fn image(_: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let text = super::one_line(&element.node.attr("alt")?).replace('[', "(").replace(']', ")");
    Some(format!("![{text}]({})", destination(&element.node.attr("src")?)).into())
}

/// Markdown takes parentheses only in pairs.
fn destination(url: &str) -> String {
    let depth = url.chars().try_fold(0_usize, |depth, character| match character {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    });
    if depth == Some(0) { url.into() } else { url.replace('(', "%28").replace(')', "%29") }
}
