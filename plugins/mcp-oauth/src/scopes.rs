//! Sets of OAuth scopes, in the order in which they were first named.

const MAX_SCOPES: usize = 256;
const MAX_SCOPE_BYTES: usize = 512;

/// Each well-formed scope of `named` once (RFC 6749, section 3.3).
pub(crate) fn union<'a>(named: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let mut scopes = Vec::new();
    for scope in named.into_iter().flat_map(|it| it.split_whitespace()) {
        let is_fit = scope.len() <= MAX_SCOPE_BYTES && scope.bytes().all(is_plain);
        if is_fit && scopes.len() < MAX_SCOPES && !scopes.iter().any(|held| held == scope) {
            scopes.push(scope.to_owned());
        }
    }
    scopes
}

/// Those of `wanted` that `held` lacks.
pub(crate) fn lacking(wanted: &[String], held: &[String]) -> Vec<String> {
    wanted.iter().filter(|scope| !held.contains(scope)).cloned().collect()
}
