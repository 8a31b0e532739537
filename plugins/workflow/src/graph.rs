//! How the steps hang together: what each needs, and what it may read.

use std::collections::HashMap;

use crate::fault::{Fault, Faults, choose};
use crate::plan::{Plan, Step};
use crate::template::{Reference, identifier};

const FIELDS: [&str; 4] = ["output", "status", "exit_code", "error"];

/// One bit for each step.
#[derive(Clone)]
struct Steps(Vec<u64>);

impl Steps {
    fn has(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }
}

pub fn check(plan: &Plan, faults: &mut Faults) {
    let needs = Vec::from_iter(plan.steps.iter().map(|step| needs(plan, step, faults)));
    let before = faults.keep(predecessors(plan, &needs));
    let by_step = plan.steps.iter().enumerate().flat_map(|(at, step)| {
        let early = step.early_references.iter().map(move |it| (it, Some(at), false));
        early.chain(step.references.iter().map(move |it| (it, Some(at), step.for_each.is_some())))
    });
    for (reference, at, has_item) in
        by_step.chain(plan.output_references.iter().map(|it| (it, None, false)))
    {
        let reader = at.zip(before.as_ref()).map(|(at, before)| (&plan.steps[at], &before[at]));
        if faults.has_room()
            && let Some((cause, remedy)) = flaw(plan, reference, reader, has_item)
        {
            faults.0.push(reference.place.fault(cause, remedy).near(&reference.path));
        }
    }
}

fn needs(plan: &Plan, step: &Step, faults: &mut Faults) -> Vec<usize> {
    let known = step.needs.iter().filter_map(|need| {
        let at = plan.places.get(&identifier(&need.text)).copied();
        if at.is_none() && faults.has_room() {
            let cause = format!("`{}` needs `{:.80}`, which is no step", step.id.text, need.text);
            faults.0.push(need.place.fault(cause, choose(&need.text, ids(plan))));
        }
        at
    });
    known.collect()
}

fn ids(plan: &Plan) -> impl Iterator<Item = &str> + Clone {
    plan.steps.iter().map(|step| step.id.text.as_str())
}

/// For each step, all that are done before it begins.
fn predecessors(plan: &Plan, needs: &[Vec<usize>]) -> Result<Vec<Steps>, Fault> {
    let mut dependents = vec![Vec::new(); needs.len()];
    for (at, needed) in needs.iter().enumerate() {
        needed.iter().for_each(|need| dependents[*need].push(at));
    }
    let mut awaited = Vec::from_iter(needs.iter().map(Vec::len));
    let mut ready = Vec::from_iter((0..needs.len()).filter(|at| awaited[*at] == 0));
    let mut before = vec![Steps(vec![0; needs.len().div_ceil(64)]); needs.len()];
    while let Some(at) = ready.pop() {
        let mut done = before[at].clone();
        done.0[at / 64] |= 1 << (at % 64);
        for &next in &dependents[at] {
            before[next].0.iter_mut().zip(&done.0).for_each(|(bits, more)| *bits |= more);
            awaited[next] -= 1;
            ready.extend((awaited[next] == 0).then_some(next));
        }
    }
    match awaited.iter().position(|count| *count > 0) {
        Some(stuck) => Err(cycle(plan, needs, &awaited, stuck)),
        None => Ok(before),
    }
}

/// A step that is stuck needs another that is, so following those leads into a cycle.
fn cycle(plan: &Plan, needs: &[Vec<usize>], awaited: &[usize], mut at: usize) -> Fault {
    let (mut path, mut seen) = (Vec::new(), HashMap::new());
    while !seen.contains_key(&at) {
        seen.insert(at, path.len());
        path.push(plan.steps[at].id.text.as_str());
        at = needs[at].iter().copied().find(|need| awaited[*need] > 0).unwrap_or(at);
    }
    let (first, ring) = (&plan.steps[at], &path[seen[&at]..]);
    let next = identifier(ring.get(1).unwrap_or(&ring[0]));
    let need = first.needs.iter().find(|need| identifier(&need.text) == next).unwrap_or(&first.id);
    let cause =
        format!("these steps form a cycle: {:.400} needs {}", ring.join(" needs "), first.id.text);
    need.place.fault(
        cause,
        "take one of them out of its `needs`; to repeat a step, use `check` and `retries`",
    )
}

/// The cause and the remedy. The workflow's `output` has no `reader`, and may read any step.
fn flaw(
    plan: &Plan,
    reference: &Reference,
    reader: Option<(&Step, &Steps)>,
    has_item: bool,
) -> Option<(String, String)> {
    let (inputs, path) = (plan.inputs.iter().map(|input| input.name.as_str()), &reference.path);
    if reference.meets_no_text && is_text(plan, path) {
        let cause = format!("`{path}` is text, which never equals a number or a boolean");
        return Some((
            cause,
            format!("write `{path} | int` or `| float`, or quote the other side"),
        ));
    }
    Some(match Vec::from_iter(reference.path.split('.')).as_slice() {
        ["inputs"] => return None,
        ["inputs", name, ..] if inputs.clone().any(|known| identifier(known) == *name) => {
            return None;
        }
        ["inputs", name, ..] if plan.inputs.is_empty() => {
            (format!("there is no input `{name}`"), "add it to `inputs`".into())
        }
        ["inputs", name, ..] => (format!("there is no input `{name}`"), choose(name, inputs)),
        ["item" | "index", ..] if has_item => return None,
        [word @ ("item" | "index"), ..] => (
            format!("`{word}` has no value here"),
            "use it in the prompt, `arguments` or `env` of a step with `for_each`".into(),
        ),
        ["steps"] => {
            ("`steps` must be followed by a step's name".into(), "write `steps.NAME.output`".into())
        }
        ["steps", name, rest @ ..] => match (plan.places.get(*name), reader, rest.first()) {
            (None, ..) => (format!("there is no step `{name}`"), choose(name, ids(plan))),
            (Some(at), Some((step, before)), _) if !before.has(*at) => {
                let (reader, name) = (&step.id.text, &plan.steps[*at].id.text);
                (
                    format!("`{reader}` reads `{name}`, which may not have run by then"),
                    format!("add `{name}` to its `needs`"),
                )
            }
            (_, _, Some(field)) if !FIELDS.contains(field) => {
                (format!("a step has no `{field}`"), choose(field, FIELDS.into_iter()))
            }
            _ => return None,
        },
        other => {
            let word = other.first().copied().unwrap_or_default();
            (
                format!("`{word}` has no value"),
                "write `inputs.NAME` or `steps.NAME.output`, and quote a text".into(),
            )
        }
    })
}

fn is_text(plan: &Plan, path: &str) -> bool {
    match Vec::from_iter(path.split('.')).as_slice() {
        ["inputs", name] => plan.inputs.iter().any(|input| {
            identifier(&input.name) == *name && input.kind().is_none_or(|it| it == "string")
        }),
        ["steps", name, "output"] => {
            plan.step(name).is_some_and(|step| step.schema.is_none() && step.for_each.is_none())
        }
        _ => false,
    }
}
