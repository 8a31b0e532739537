//! Which of an operation's security schemes the caller's token goes by.

use harness_sdk::prelude::*;
use harness_seams::apis::{Auth, Location, Mode, Token};

use super::schemas::resolve;
use super::{Mapped, entries, items, text};

pub fn bearer() -> Token {
    Token::new(Location::Header, "Authorization").prefix("Bearer ")
}

pub fn of(root: &Value, operation: &Value, key: &str) -> Mapped<Auth> {
    let ways = operation.get("security").unwrap_or(&root["security"]);
    let scheme = |name: &str| {
        let found = root["components"]["securitySchemes"]
            .get(name)
            .or(root["securityDefinitions"].get(name))?;
        token(name, resolve(root, found).ok()?)
    };
    let names = || {
        items(ways)
            .take(32)
            .map(|way| Vec::from_iter(entries(way).take(3).map(|(name, _)| name.as_str())))
    };
    let best =
        names().filter(|way| way.len() == 1).filter_map(|way| scheme(way[0])).min_by_key(rank);
    let is_optional = names().any(|way| way.is_empty());
    match (best, names().next()) {
        (Some(token), _) => Ok(Auth::new(if is_optional { Mode::Optional } else { Mode::Caller })
            .credential_key(key)
            .token(token)),
        (None, Some(way)) if !is_optional && way.len() > 1 => {
            Err(format!("it needs several credentials at once: {:.200}", way.join(" and ")))
        }
        (None, Some(way)) if !is_optional => Err(format!(
            "its security scheme `{:.80}` is not a token in a header, query or cookie",
            way.concat()
        )),
        _ => Ok(Auth::new(Mode::None)),
    }
}

fn token(name: &str, scheme: &Value) -> Option<Token> {
    match (text(&scheme["type"]), &*text(&scheme["scheme"]).to_lowercase()) {
        ("oauth2" | "openIdConnect", _) | ("http", "bearer") => Some(bearer()),
        ("basic", _) | ("http", "basic") => Some(bearer().prefix("Basic ")),
        ("apiKey", _) => {
            let token =
                Token::new(Location::deserialize(&scheme["in"]).ok()?, text(&scheme["name"]));
            // Swagger 2.0 can't say that a word comes first, so its authors say it in prose.
            let prose = format!("{name} {}", text(&scheme["description"])).to_lowercase();
            let says = |words: &[&str]| words.iter().any(|word| prose.contains(word));
            Some(
                match token.name.eq_ignore_ascii_case("authorization")
                    && token.location == Location::Header
                {
                    true if says(&["bearer", "jwt"]) => token.prefix("Bearer "),
                    true if says(&["\"token\"", "'token'", "`token", "token <", "token {"]) => {
                        token.prefix("token ")
                    }
                    _ => token,
                },
            )
        }
        _ => None,
    }
}

/// Lower is better. A query ends up in logs, and a password is more than a caller should lend.
fn rank(token: &Token) -> u8 {
    let name = token.name.to_lowercase();
    let names_a_token = ["auth", "key", "token", "session"].iter().any(|word| name.contains(word));
    match token.location {
        _ if token.prefix == "Basic " => 4,
        Location::Header if name == "authorization" => 0,
        Location::Header if names_a_token => 1,
        Location::Cookie => 2,
        Location::Query if names_a_token => 3,
        _ => 5,
    }
}
