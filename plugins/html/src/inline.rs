//! Links, images and struck text. `htmd`'s own put backslashes in a URL, which a model would copy.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};

pub(super) fn anchor(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let url = destination(&element.node.attr("href")?);
    Some(wrapped(handlers, element, |text| format!("[{text}]({url})")))
}

/// Unmarked, an old price or a struck "not" would read as if it still held.
pub(super) fn struck(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    Some(wrapped(handlers, element, |text| format!("~~{text}~~")))
}

/// The content as one line, with the spaces at its ends outside the marks.
fn wrapped(
    handlers: &dyn Handlers,
    element: &Element<'_>,
    mark: impl FnOnce(String) -> String,
) -> HandlerResult {
    let content = handlers.walk_children(element.node, element.context).content;
    let space = |is_there: bool| if is_there { " " } else { "" };
    let (before, after) = (space(content.starts_with(' ')), space(content.ends_with(' ')));
    format!("{before}{}{after}", mark(super::one_line(&content))).into()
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
