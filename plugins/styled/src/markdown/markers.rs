//! A quick guess at which inline markup is still open.

/// What would close the markup that `text` leaves open, outermost first.
pub fn unclosed(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let (mut open, mut at) = (Vec::<&str>::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        let is_in_code = open.last().is_some_and(|last| last.starts_with('`'));
        match byte {
            b'`' | b'*' | b'_' | b'~' => {
                at += bytes[at..].iter().take_while(|&&next| next == byte).count();
                let (before, run, after) = (&text[..start], &text[start..at], &text[at..]);
                let may_close = byte == b'`'
                    || !(before.ends_with(' ')
                        || (byte == b'_' && after.starts_with(char::is_alphanumeric)));
                let may_open = byte == b'`'
                    || !(run == "~"
                        || after.starts_with(' ')
                        || before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/'));
                if may_close && open.last() == Some(&run) {
                    open.pop();
                } else if may_close && run == "***" && open.ends_with(&["**", "*"]) {
                    open.truncate(open.len() - 2);
                } else if may_open && !is_in_code {
                    open.push(run);
                }
            }
            _ if is_in_code => {}
            b'\\' => at += 1,
            b'[' => open.push("]"),
            b']' if open.pop_if(|last| *last == "]").is_some() => {
                open.extend((bytes.get(at) == Some(&b'(')).then_some(")"));
            }
            b')' => drop(open.pop_if(|last| *last == ")")),
            _ => {}
        }
    }
    open
}

/// Half-typed `text` as it will probably look, so that its markers do not show and then vanish.
pub fn completed(text: &str) -> String {
    let text = text.trim_end_matches(['*', '`', '~', '\\', ' ']);
    let is_likely = |closer: &&str| !closer.starts_with([']', '_']);
    std::iter::once(text).chain(unclosed(text).into_iter().rev().filter(is_likely)).collect()
}
