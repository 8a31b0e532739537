//! One rule: `TOOL` or `TOOL(pattern)`.

pub mod command;
mod named;
pub mod network;
pub mod path;
pub mod wild;

use std::fmt;

use harness_sdk::prelude::*;
use harness_seams::tools::{FOREIGN_PREFIX, NAMESPACE_SEPARATOR};

use command::CommandPattern;
pub use named::Named;
use network::AddressPattern;
use path::PathPattern;
use wild::Wild;

const MAX_BYTES: usize = 4096;
/// What other agents call the stock tools.
const ALIASES: [(&str, &str); 6] = [
    ("Read", "read_file"),
    ("Edit", "edit_file"),
    ("Write", "write_file"),
    ("Shell", "bash"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
];
const FAMILIES: [(&str, Family); 13] = [
    ("bash", Family::Command),
    ("unsandboxed", Family::Unsandboxed),
    ("read_file", Family::Read),
    ("write_file", Family::Write),
    ("edit_file", Family::Write),
    ("delete_file", Family::Delete),
    ("grep", Family::Look),
    ("glob", Family::Look),
    ("list_dir", Family::Look),
    ("file_info", Family::Look),
    ("web_fetch", Family::Url),
    ("network", Family::Network),
    ("port", Family::Port),
];

/// What a rule's name says about its pattern, and about the claims for which that holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Every command.
    Command,
    /// Every command that leaves the sandbox.
    Unsandboxed,
    /// Every read.
    Read,
    /// Every change.
    Write,
    /// Every deletion.
    Delete,
    /// The paths of the named tool alone.
    Look,
    /// Every URL.
    Url,
    /// Every host and URL.
    Network,
    /// Every port.
    Port,
    /// The claims of the named tools alone, each in its own syntax, or else their subject.
    Other,
}

/// Whether a deny or ask rule applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on something that is not known yet.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// Why a pattern is bad, and what to write.
pub type Fault = (String, &'static str);

/// A rule. Its pattern is held in each syntax that its family can use.
pub struct Rule {
    source: String,
    name: Wild,
    /// It is a deny or an ask rule, so in doubt it applies.
    restricts: bool,
    pub family: Family,
    pub text: Option<Wild>,
    pub command: Option<CommandPattern>,
    pub path: Option<PathPattern>,
    pub address: Option<AddressPattern>,
    pub port: Option<u16>,
}

impl Rule {
    pub fn parse(source: &str) -> Result<Self> {
        Self::read(source.trim()).map_err(|(cause, remedy)| {
            let shown: String = source.chars().take(200).collect();
            Error::config(format!("the rule `{shown}` {cause}")).remedy(remedy)
        })
    }

    pub fn parse_restriction(source: &str) -> Result<Self> {
        Ok(Self { restricts: true, ..Self::parse(source)? })
    }

    fn read(source: &str) -> Result<Self, Fault> {
        if source.len() > MAX_BYTES || source.contains(char::is_control) {
            return Err(("is not one line of at most 4096 bytes".into(), "shorten it with `*`"));
        }
        let (name, pattern) = split(source)?;
        let family = family(name)?;
        let mut rule = Self {
            source: source.into(),
            name: Wild::parse(name),
            restricts: false,
            family,
            text: pattern.map(Wild::parse),
            command: None,
            path: None,
            address: None,
            port: None,
        };
        let Some(pattern) = pattern else { return Ok(rule) };
        match family {
            Family::Command | Family::Unsandboxed => {
                rule.command = Some(CommandPattern::parse(pattern)?)
            }
            Family::Read | Family::Write | Family::Delete | Family::Look => {
                rule.path = Some(PathPattern::parse(pattern)?);
            }
            Family::Url => rule.address = Some(AddressPattern::url(pattern)?),
            Family::Network => rule.address = Some(AddressPattern::host(pattern)?),
            Family::Port if pattern == "*" => rule.text = None,
            Family::Port => {
                let fault = ("names no port".into(), "write a number, as in `port(3000)`");
                rule.port = Some(pattern.parse().map_err(|_| fault)?);
            }
            Family::Other => {
                rule.command = CommandPattern::parse(pattern).ok();
                rule.path = PathPattern::parse(pattern).ok();
                rule.address =
                    AddressPattern::url(pattern).or_else(|_| AddressPattern::host(pattern)).ok();
                rule.port = pattern.parse().ok();
            }
        }
        Ok(rule)
    }

    /// Whether it has no pattern.
    pub fn is_bare(&self) -> bool {
        self.text.is_none()
    }

    pub fn names<'a>(&self, tool: impl Into<Named<'a>>) -> bool {
        let tool: Named = tool.into();
        if tool.full_name.is_empty() {
            return self.name.matches(tool.name);
        }
        // A restriction must not lapse when a clash renames the tool.
        let by_any_name = || tool.unqualified().chain([tool.name]).any(|it| self.name.matches(it));
        // A rule about a stock tool says nothing in favour of a stranger's that has its name.
        if self.family != Family::Other {
            return self.restricts && self.is_bare() && by_any_name();
        }
        if self.restricts {
            // People leave out the `_` that is put before a namespace such as `1password`.
            let bare = Named { full_name: tool.full_name.trim_start_matches('_'), ..tool };
            return by_any_name() || self.names_in_full(tool) || self.names_in_full(bare);
        }
        // A tool must not pass for one of another namespace.
        let is_own = !tool.name.contains(NAMESPACE_SEPARATOR) && self.name.matches(tool.name);
        is_own || self.names_in_full(tool)
    }

    fn names_in_full(&self, tool: Named) -> bool {
        // As an allow rule, `*_search` must not pass for all of `mcp__web_search`.
        let may_be_foreign = self.restricts || self.source.starts_with(FOREIGN_PREFIX);
        self.name.matches(tool.full_name)
            || may_be_foreign && tool.foreign().iter().any(|name| self.name.matches(name))
    }

    /// The namespace that it is written for, whose tools may be absent for now.
    pub fn namespace(&self) -> Option<&str> {
        let name = self.source.split('(').next()?;
        match name.strip_prefix(FOREIGN_PREFIX) {
            Some(rest) => rest.split(NAMESPACE_SEPARATOR).next(),
            None => name.split_once(NAMESPACE_SEPARATOR).map(|(namespace, _)| namespace),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.source)
    }
}

pub fn family_of(tool: &str) -> Family {
    FAMILIES.iter().find(|(name, _)| *name == tool).map_or(Family::Other, |(_, family)| *family)
}

fn split(source: &str) -> Result<(&str, Option<&str>), Fault> {
    const FORM: &str =
        "write `TOOL` or `TOOL(pattern)`, one rule an entry, as in `bash(cargo test *)`";
    let (name, pattern) = match source.split_once('(') {
        None => (source, None),
        Some((name, rest)) => {
            let pattern = rest.strip_suffix(')').ok_or(("does not end in `)`".into(), FORM))?;
            (name.trim_end(), Some(pattern.trim()))
        }
    };
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-*".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_legal) {
        return Err(("does not begin with a tool's name".into(), FORM));
    }
    if pattern == Some("") {
        return Err((
            "has an empty pattern".into(),
            "leave the parentheses out to mean every call",
        ));
    }
    Ok((name, pattern))
}

fn family(name: &str) -> Result<Family, Fault> {
    let alias = ALIASES.iter().find(|(alias, _)| *alias == name).map(|(_, known)| *known);
    let recased =
        || FAMILIES.iter().map(|(known, _)| *known).find(|it| it.eq_ignore_ascii_case(name));
    match alias.or_else(recased) {
        Some(known) if known != name => Err((
            format!("names `{name}`, which is called `{known}` here"),
            "use that name; `harness tools list` shows them all",
        )),
        _ => Ok(family_of(name)),
    }
}
