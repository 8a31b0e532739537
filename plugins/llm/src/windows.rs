//! The windows of well-known models, which `windows.txt` lists.

/// The window of `model`, which may have its maker's name before it and a date after it.
pub(crate) fn of(model: &str) -> Option<u64> {
    let name = model.rsplit('/').next()?;
    let is_date = |rest: &str| {
        rest.starts_with("-20") && rest.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    };
    include_str!("windows.txt").lines().find_map(|line| {
        let (known, tokens) = line.split_once(' ')?;
        name.strip_prefix(known).filter(|rest| rest.is_empty() || is_date(rest))?;
        tokens.trim().parse().ok()
    })
}
