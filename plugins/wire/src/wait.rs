//! How long a provider asks to be left alone.

use std::time::SystemTime;

use harness_seams::http::Response;

const MAX_SECONDS: f64 = 86_400.0;

/// The delay in milliseconds, from the headers or else from the `body`, which is in lower case.
pub(crate) fn asked_for(response: Option<&Response>, body: &str) -> Option<u64> {
    let seconds = response.and_then(in_headers).or_else(|| in_body(body))?;
    Some((seconds.min(MAX_SECONDS) * 1000.0).round() as u64)
}

fn in_headers(response: &Response) -> Option<f64> {
    let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
    if let Some(milliseconds) = response.header("retry-after-ms").and_then(number) {
        return Some(milliseconds / 1000.0);
    }
    let after = response.header("retry-after")?;
    number(after).or_else(|| {
        let date = httpdate::parse_http_date(after).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default().as_secs_f64())
    })
}

fn in_body(body: &str) -> Option<f64> {
    ["try again in ", "\"retrydelay\"", "retry in ", "retry after "]
        .into_iter()
        .find_map(|lead| duration(body.split_once(lead)?.1.trim_start_matches([':', ' ', '"'])))
}

/// The seconds in a text that starts like `4.77s`, `1m30s`, `250ms` or `20 seconds`.
fn duration(mut text: &str) -> Option<f64> {
    let mut total = None;
    loop {
        let (number, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
        let (unit, rest) = split_while(rest.trim_start(), |c| c.is_ascii_alphabetic());
        let scale = match unit {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => return total,
        };
        let Ok(number) = number.parse::<f64>() else { return total };
        total = Some(total.unwrap_or(0.0) + number * scale);
        text = rest;
    }
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}
