//! `${NAME}` in a config's text.

/// Of defaults within defaults.
const MAX_DEPTH: usize = 8;

/// Replaces `${NAME}`, `${env:NAME}` and `${NAME:-default}`, in one pass: what a variable holds is
/// never looked into. `$${` is a literal `${`, and braces that hold no name are left as they are.
/// Fails with the name of a variable that `value_of` lacks.
pub fn expand(text: &str, value_of: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    within(text, value_of, MAX_DEPTH)
}

fn within(
    mut text: &str,
    value_of: &dyn Fn(&str) -> Option<String>,
    depth: usize,
) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        (out, text) = (out + before, rest);
        if before.ends_with('$') {
            out.push('{');
            continue;
        }
        let Some(end) = closing(rest).filter(|_| depth > 0) else { return Ok(out + "${" + rest) };
        let (inner, after) = (&rest[..end], &rest[end + 1..]);
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        text = after;
        out += &match (is_name(name).then(|| value_of(name)), default) {
            (None, _) => format!("${{{inner}}}"),
            (Some(Some(value)), _) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => within(default, value_of, depth - 1)?,
            (_, None) => return Err(name.into()),
        };
    }
    Ok(out + text)
}

fn closing(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

/// With those of editors, such as `input:key` and `/`, which must not reach a program unnoticed.
fn is_name(name: &str) -> bool {
    let is_word = name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let is_editors = ["input:", "config:", "command:"].iter().any(|it| name.starts_with(it));
    is_word || is_editors || name == "/"
}
