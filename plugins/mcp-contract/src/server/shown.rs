//! A server's command or address, fit to show.

use harness_masks::looks;

use super::Server;

const MASK: &str = "***";
/// A shorter word that looks random is more likely a name.
const MIN_TOKEN_BYTES: usize = 16;

impl Server {
    /// Its command or URL as it is written, so with no variable's value, and with what looks like a
    /// secret masked. It may have control characters.
    pub fn shown(&self) -> String {
        self.words().map(|(_, shown)| shown).collect::<Vec<_>>().join(" ")
    }

    /// Whether its own text may hold a secret, and not only the names of variables.
    pub fn has_secrets(&self) -> bool {
        let tables = self.env.values().chain(self.headers.values());
        let is_variable = |text: &str| text.trim_start_matches("Bearer ").starts_with('$');
        tables.chain(&self.oauth.client_secret).any(|value| !is_variable(value.expose()))
            || self.words().any(|(word, shown)| word != shown)
    }

    fn words(&self) -> impl Iterator<Item = (&str, String)> {
        let all = self.command.iter().chain(&self.args).chain(&self.url);
        all.flat_map(|text| text.split_whitespace()).scan(false, |is_announced, word| {
            let is_scheme = matches!(word, "Bearer" | "Basic");
            let is_secret = *is_announced && !is_scheme && !word.starts_with(['-', '$']);
            let is_label = word.starts_with('-') && !word.contains('=') || word.ends_with(':');
            *is_announced = is_scheme || is_label && names_secret(word);
            Some((word, if is_secret { MASK.into() } else { masked(word) }))
        })
    }
}

fn names_secret(name: &str) -> bool {
    let name = name.trim_matches(['-', ':', '"', '\'']);
    name == "key" || looks::name(name).is_some()
}

fn masked(word: &str) -> String {
    if let Some((name, value)) = word.split_once(['=', ':'])
        && names_secret(name)
        && !value.is_empty()
        && !value.starts_with('$')
    {
        return format!("{}{MASK}", &word[..=name.len()]);
    }
    let word = match word.split_once("://") {
        Some((scheme, rest)) => {
            let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?***"));
            let (login, place) = rest.rsplit_once('@').map_or(("", rest), |(_, it)| ("***@", it));
            format!("{scheme}://{login}{place}{query}")
        }
        None => word.into(),
    };
    let parts = word.split_inclusive(['/', '=']).map(|part| {
        let bare = part.trim_end_matches(['/', '=']);
        let is_token = bare.len() >= MIN_TOKEN_BYTES && looks::is_random(bare.as_bytes());
        if is_token { format!("{MASK}{}", &part[bare.len()..]) } else { part.into() }
    });
    parts.collect()
}
