//! Visits every command and redirect of a script.

use std::rc::Rc;
use std::time::Instant;

use rable::{Node, NodeKind};

use crate::word::{Atom, Word, is_name};
use crate::{Command, Doubt, Redirect, Script, Via, among, braces, grammar};

const MAX_DEPTH: usize = 100;
const MAX_COMMANDS: usize = 2000;
/// Braces and wrappers copy words, so the input's length does not bound their size.
const MAX_ATOMS: usize = 1 << 20;
const RESERVED: &str = "{ } [[ ]] ! if then elif else fi for while until do done case esac in \
    select function coproc";

/// Why the rest of a script can't be analysed.
pub type Unreadable = String;
pub type Step<T = ()> = Result<T, Unreadable>;

pub struct Walker {
    pub script: Script,
    pub place: Place,
    deadline: Instant,
    atoms: usize,
}

/// What holds for the node that is being visited.
#[derive(Clone, Default)]
pub struct Place {
    source: Rc<str>,
    depth: usize,
    pub via: Option<Via>,
    pub repeats: bool,
    pub ignores_backquotes: bool,
    /// The parser leaves here-documents empty in some constructs.
    loses_documents: bool,
}

pub fn analyse(source: &str, deadline: Instant) -> Script {
    let mut walker =
        Walker { script: Script::default(), place: Place::default(), deadline, atoms: 0 };
    if let Err(why) = walker.source(source).and_then(|()| walker.follow_variables()) {
        if grammar::vet(source).is_ok() {
            walker.script.syntax = grammar::syntax(source);
        }
        walker.doubt(Doubt::Opaque, why);
    }
    walker.script
}

impl Walker {
    pub fn doubt(&mut self, doubt: Doubt, why: impl Into<String>) {
        if self.script.doubt.as_ref().is_none_or(|(held, _)| *held < doubt) {
            self.script.doubt = Some((doubt, why.into()));
        }
    }

    /// Runs `visit` one level down, and then undoes its changes to the place.
    pub fn nested<T>(&mut self, visit: impl FnOnce(&mut Self) -> Step<T>) -> Step<T> {
        if self.place.depth >= MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        let is_huge = self.script.commands.len() > MAX_COMMANDS || self.atoms > MAX_ATOMS;
        if is_huge || Instant::now() > self.deadline {
            return Err("it is too complex".into());
        }
        let outer = self.place.clone();
        self.place.depth += 1;
        let result = visit(self);
        self.place = outer;
        result
    }

    pub fn source(&mut self, source: &str) -> Step {
        self.nested(|walker| {
            grammar::vet(source)?;
            walker.place.source = source.into();
            walker.place.ignores_backquotes = grammar::ignores_backquotes(source);
            walker.place.loses_documents = false;
            walker.all(&grammar::parse(source)?)
        })
    }

    fn all<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Step {
        nodes.into_iter().try_for_each(|node| self.nested(|walker| walker.node(node)))
    }

    fn node(&mut self, node: &Node) -> Step {
        use NodeKind as N;
        match &node.kind {
            N::Empty | N::Comment { .. } => Ok(()),
            N::Command { assignments, words, redirects } => {
                self.simple(assignments, words, redirects)
            }
            N::Pipeline { commands, .. } => self.all(commands),
            N::List { items } => self.all(items.iter().map(|item| &item.command)),
            N::Negation { pipeline: inner }
            | N::Time { pipeline: inner, .. }
            | N::CondNot { operand: inner }
            | N::CondParen { inner } => self.all([&**inner]),
            // The parser falls back to this when a parenthesis in quotes upsets its count.
            N::Subshell { .. }
                if self.place.source.chars().skip(node.span.start).take(2).eq(['('; 2]) =>
            {
                Err("a `((` may be arithmetic or commands".into())
            }
            N::Subshell { body, redirects } | N::BraceGroup { body, redirects } => {
                self.all(redirects.iter().chain([&**body]))
            }
            N::If { condition, then_body, else_body, redirects } => {
                let parts = [&**condition, then_body].into_iter().chain(else_body.as_deref());
                self.all(parts.chain(redirects))
            }
            N::While { condition, body, redirects } | N::Until { condition, body, redirects } => {
                self.place.repeats = true;
                self.all([&**condition, body].into_iter().chain(redirects))
            }
            N::For { var, words, body, redirects } | N::Select { var, words, body, redirects } => {
                self.loop_variable(var, words.as_deref())?;
                self.place.repeats = true;
                self.all(redirects.iter().chain([&**body]))
            }
            N::ForArith { init, cond, incr, body, redirects } => {
                (self.place.repeats, self.place.loses_documents) = (true, true);
                for part in [init, cond, incr] {
                    self.arithmetic(&grammar::restore(part))?;
                }
                self.all(redirects.iter().chain([&**body]))
            }
            N::Case { word, patterns, redirects } => {
                let arms = patterns.iter().flat_map(|arm| arm.patterns.iter().chain(&arm.body));
                self.all([&**word].into_iter().chain(arms).chain(redirects))
            }
            N::Function { body, .. } => {
                (self.script.has_functions, self.place.repeats) = (true, true);
                self.all([&**body])
            }
            N::Coproc { command, .. } => {
                self.doubt(Doubt::Evaluates, "it starts a coprocess");
                self.all([&**command])
            }
            N::ArithmeticCommand { raw_content, redirects, .. } => {
                self.place.loses_documents = true;
                self.arithmetic(&grammar::restore(raw_content))?;
                self.all(redirects)
            }
            N::ConditionalExpr { body, redirects } => {
                self.place.loses_documents = true;
                self.all(redirects.iter().chain([&**body]))
            }
            N::CondAnd { left, right } | N::CondOr { left, right } => self.all([&**left, right]),
            N::UnaryTest { op, operand } => self.test(op, &[operand]),
            N::BinaryTest { op, left, right } => self.test(op, &[left, right]),
            N::Word { .. } => self.word(&raw(node)?).map(drop),
            N::Redirect { op, target, .. } => self.redirect(op, target),
            N::HereDoc { .. } => self.document(node).map(drop),
            _ => Err("it uses syntax that is not understood".into()),
        }
    }

    fn simple(&mut self, assignments: &[Node], words: &[Node], redirects: &[Node]) -> Step {
        let mut environment = Vec::new();
        for node in assignments {
            environment.push(self.assignment(&raw(node)?)?);
        }
        let first = words.first().map(raw).transpose()?.unwrap_or_default();
        if among(RESERVED, &first) {
            return Err(format!("its `{first}` is out of place"));
        }
        let words =
            self.arguments(words, among("declare local typeset export readonly", &first))?;
        let mut input = None;
        for node in redirects {
            match &node.kind {
                NodeKind::HereDoc { .. } => input = Some(self.document(node)?),
                NodeKind::Redirect { op, target, .. } if op == "<<<" => {
                    input = Some(self.word(&raw(target)?)?);
                }
                _ => self.node(node)?,
            }
        }
        if words.is_empty() {
            environment.iter().for_each(|word| self.assign(word));
            return Ok(());
        }
        self.command(environment, words, input.as_ref())
    }

    /// Records a command, and those that it starts. `input` is its here-document.
    pub fn command(
        &mut self,
        environment: Vec<Word>,
        words: Vec<Word>,
        input: Option<&Word>,
    ) -> Step {
        self.atoms += words.iter().map(|word| word.0.len()).sum::<usize>();
        let Place { via, repeats, .. } = self.place;
        let command = Command { environment, words, via, repeats, has_document: input.is_some() };
        self.script.commands.push(command.clone());
        self.nested(|walker| walker.started_by(&command, input))
    }

    pub fn assign(&mut self, word: &Word) {
        match word.assignment() {
            Some(variable) => self.script.variables.push(variable),
            None => self.doubt(Doubt::Evaluates, format!("it sets `{word}`")),
        }
    }

    fn arguments(&mut self, nodes: &[Node], may_assign: bool) -> Step<Vec<Word>> {
        let mut words = Vec::new();
        for node in nodes {
            let raw = raw(node)?;
            // `{name}>file` is no argument: it sets that variable.
            if raw.strip_prefix('{').and_then(|it| it.strip_suffix('}')).is_some_and(is_name) {
                let source = self.place.source.replace("\\\n", "");
                if ['<', '>'].iter().any(|sign| source.contains(&format!("{raw}{sign}"))) {
                    return Err(format!("it keeps a file descriptor in `{raw}`"));
                }
            }
            let word = if may_assign { self.assignment(&raw)? } else { self.word(&raw)? };
            let expanded = self.nested(|_| {
                braces::expand(word).ok_or_else(|| format!("the braces of `{raw}` make code"))
            })?;
            self.atoms += expanded.iter().map(|word| word.0.len()).sum::<usize>();
            words.extend(expanded);
        }
        Ok(words)
    }

    fn loop_variable(&mut self, name: &str, words: Option<&[Node]>) -> Step {
        if !is_name(name) {
            return Err("a loop's variable has no plain name".into());
        }
        let values = match words {
            Some(words) => self.arguments(words, false)?,
            None => vec![Word::unknown("$@", true)],
        };
        self.script.variables.extend(values.into_iter().map(|value| (name.into(), value)));
        Ok(())
    }

    fn test(&mut self, operator: &str, operands: &[&Node]) -> Step {
        for operand in operands {
            let raw = raw(operand)?;
            let word = if operator == "=~" { self.regex(&raw)? } else { self.word(&raw)? };
            let is_number = word.literal().is_some_and(|text| text.parse::<i64>().is_ok());
            if among("-eq -ne -lt -le -gt -ge -v -R", operator) && !is_number {
                self.evaluated(&word);
            }
        }
        match operator.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-=!~<>".contains(&byte)) {
            true => Ok(()),
            false => Err("it has an unknown test".into()),
        }
    }

    fn redirect(&mut self, operator: &str, target: &Node) -> Step {
        let raw = raw(target)?;
        let target = self.word(&raw)?;
        let is_descriptor = !raw.is_empty() && raw.bytes().all(|byte| byte.is_ascii_digit());
        let is_pipe =
            matches!(&target.0[..], [Atom::Unknown { .. }]) && raw.starts_with(['<', '>']);
        let writes = match operator {
            "<<<" | ">&-" => return Ok(()),
            ">&" | "<&" if is_descriptor => return Ok(()),
            // Bash expands this target twice, and the parser drops a dash from its end.
            ">&" | "<&" => {
                let is_plain = |it: char| it.is_alphanumeric() || "_./-".contains(it);
                if !raw.chars().all(is_plain) || self.place.source.contains(&format!("{raw}-")) {
                    self.doubt(Doubt::Opaque, format!("it redirects to `&{raw}`"));
                }
                true
            }
            _ if is_pipe => return Ok(()),
            _ => operator != "<",
        };
        let targets = braces::expand(target).ok_or("the braces of a redirect make code")?;
        self.script.redirects.extend(targets.into_iter().map(|target| Redirect { target, writes }));
        Ok(())
    }

    fn document(&mut self, node: &Node) -> Step<Word> {
        match &node.kind {
            NodeKind::HereDoc { delimiter, content, quoted, .. }
                if !self.place.loses_documents
                    && grammar::is_clear_delimiter(&self.place.source, delimiter) =>
            {
                let content = grammar::restore(content);
                if *quoted { Ok(Word::of(&content)) } else { self.document_body(&content) }
            }
            _ => Err("the end of a here-document is unclear".into()),
        }
    }
}

/// A word as it was written.
fn raw(node: &Node) -> Step<String> {
    match &node.kind {
        NodeKind::Word { value, .. } | NodeKind::CondTerm { value, .. } => {
            Ok(grammar::restore(value))
        }
        _ => Err("it uses syntax that is not understood".into()),
    }
}
