//! Which of an operation's security schemes the caller's token goes by.

use harness_sdk::prelude::*;
use harness_seams::apis::{Auth, Location, Mode, Operation, Token};

use super::schemas::resolve;
use super::{Mapped, entries, items, text};

pub fn bearer() -> Token {
    Token::new(Location::Header, "Authorization").prefix("Bearer ")
}

pub fn of(root: &Value, operation: &Value, key: &str) -> Mapped<Auth> {
    let ways = operation.get("security").unwrap_or(&root["security"]);
    let scheme = |name: &str| token(name, resolve(root, schemes(root).get(name)?).ok()?);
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
        // The spec does not define it. The review shows this guess, and can change it.
        (None, Some(way)) if !is_optional && schemes(root).get(way.concat()).is_none() => {
            Ok(Auth::new(Mode::Caller).credential_key(key).token(bearer()))
        }
        (None, Some(way)) if !is_optional => Err(format!(
            "its security scheme `{:.80}` is not a token in a header, query or cookie",
            way.concat()
        )),
        _ => Ok(Auth::new(Mode::None)),
    }
}

fn schemes(root: &Value) -> &Value {
    let within = |value, key| resolve(root, value).map_or(&Value::Null, |it: &Value| &it[key]);
    let written = root
        .get("securityDefinitions")
        .unwrap_or_else(|| within(&root["components"], "securitySchemes"));
    resolve(root, written).unwrap_or(&Value::Null)
}

/// Where the system takes a token by any scheme. The model may set none of these.
pub fn places(root: &Value) -> Vec<Token> {
    entries(schemes(root))
        .take(32)
        .filter_map(|(name, scheme)| token(name, resolve(root, scheme).ok()?))
        .collect()
}

/// Specs that are made from code often mark only some operations. Those at `unstated` get the others' token, if there is one.
pub fn extend(operations: &mut [Operation], unstated: &[usize]) {
    let Some(usual) =
        operations.iter().map(|it| &it.auth).find(|it| it.mode != Mode::None).cloned()
    else {
        return;
    };
    for &at in unstated {
        operations[at].auth = usual.clone();
        operations[at].auth.mode = Mode::Optional;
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
