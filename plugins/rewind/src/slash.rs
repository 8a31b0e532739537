//! `/rewind`.

use harness_sdk::prelude::*;
use harness_seams::questions::{Choice, Question, is_attended};
use harness_seams::slash::Reply;

use crate::events::Part;
use crate::rewind::{Goal, Rewind};
use crate::timeline::{Record, Timeline, Turn};
use crate::{Config, report};

pub const ARGUMENTS: &str = "[TURN|last|undo] [files|conversation|both] [force] [preview] [yes]";
const UNCHANGED: &str = "Nothing was rewound.";
const WORDS: [(&str, &str); 8] = [
    ("last", "The last turn"),
    ("undo", "Take the last rewind back"),
    ("files", "Only the files"),
    ("conversation", "Only the conversation"),
    ("both", "The files and the conversation"),
    ("force", "Even files that have changed since"),
    ("preview", "Only show what would happen"),
    ("yes", "Don't ask"),
];

#[derive(Default)]
struct Asked {
    goal: Option<Goal>,
    part: Option<Part>,
    force: bool,
    preview: bool,
    yes: bool,
}

pub async fn complete(_: Context, _: Arc<Config>) -> Result<Vec<Choice>> {
    Ok(WORDS.map(|(word, help)| Choice::new(word).detail(help)).into())
}

pub async fn run(cx: Context, config: Arc<Config>, words: String) -> Result<Reply> {
    let (asked, timeline) = (Asked::parse(&words)?, Timeline::read(&cx, None).await?);
    if timeline.turns.is_empty() {
        return Ok("There is nothing to rewind yet.".into());
    }
    let asks = !asked.yes && is_attended(&cx).await?;
    let goal = match asked.goal {
        Some(goal) => Some(goal),
        None if asks => pick_goal(&cx, &timeline).await?,
        None if words.is_empty() => return Ok(menu(&timeline).into()),
        None => Some(Goal::LastTurn),
    };
    let Some(goal) = goal else { return Ok(UNCHANGED.into()) };
    let mut rewind = Rewind::new(&timeline, goal, asked.part.unwrap_or(Part::Both), asked.force)?;
    let has_choice = rewind.records.iter().any(Record::has_changes) && asked.part.is_none();
    if let Some(turn) = rewind.turn.filter(|_| asks && has_choice) {
        let Some(part) = pick_part(&cx).await? else { return Ok(UNCHANGED.into()) };
        rewind = Rewind::new(&timeline, Goal::Turn(turn.number), part, asked.force)?;
    }
    if asked.preview {
        let effects = rewind.preview(&cx, &config).await?;
        return Ok(
            Reply::from(report::preview(&cx, &rewind, &effects)).diff(report::diff(&effects))
        );
    }
    if !asks {
        rewind.preview(&cx, &config).await?;
    } else if !confirm(&cx, &config, &mut rewind).await? {
        return Ok(UNCHANGED.into());
    }

    let effects = rewind.apply(&cx, &config).await?;
    let mut text = report::outcome(&cx, &rewind, &effects);
    if let Some(Turn { number, .. }) = rewind.turn {
        if report::has_skipped(&effects) && !rewind.force {
            text += &format!("`/rewind {number} files force` overwrites what was skipped.\n");
        }
        text += "`/rewind undo` takes this back.\n";
    }
    let has_conversation = rewind.part.has_conversation();
    let draft = rewind.turn.filter(|_| has_conversation).map(|turn| turn.prompt.clone());
    Ok(Reply::from(text).recap(has_conversation).draft(draft.unwrap_or_default()))
}

impl Asked {
    fn parse(words: &str) -> Result<Self> {
        let mut asked = Self::default();
        for word in words.split_whitespace() {
            let (mut goal, mut part) = (None, None);
            match word.trim_start_matches("--") {
                "last" => goal = Some(Goal::LastTurn),
                "undo" => goal = Some(Goal::Undo),
                "files" => part = Some(Part::Files),
                "conversation" => part = Some(Part::Conversation),
                "both" => part = Some(Part::Both),
                "force" => asked.force = true,
                "preview" | "dry-run" => asked.preview = true,
                "yes" => asked.yes = true,
                other => goal = Some(Goal::Turn(other.parse().map_err(|_| misplaced(word))?)),
            }
            if goal.and(asked.goal).is_some() || part.and(asked.part).is_some() {
                return Err(misplaced(word));
            }
            (asked.goal, asked.part) = (asked.goal.or(goal), asked.part.or(part));
        }
        match asked {
            Self { goal: Some(Goal::Undo), part: Some(_), .. } => {
                Err(Error::config("an undo takes back all that the rewind did"))
            }
            _ => Ok(asked),
        }
    }
}

fn misplaced(word: &str) -> Error {
    Error::config(format!("`{word}` does not fit here")).remedy(format!("/rewind {ARGUMENTS}"))
}

/// The turns of the conversation, newest first.
fn choices(timeline: &Timeline) -> Vec<(Goal, Choice)> {
    let turns = timeline.turns.iter().rev().filter(|turn| turn.stands).map(|turn| {
        let record = timeline.since(turn.seq).first().filter(|it| it.turn == Some(turn.number));
        let detail = match record {
            Some(record) if !record.missed.is_empty() => "no checkpoint",
            Some(record) if record.has_changes() => "changed files",
            _ => "",
        };
        let label = format!("Turn {}: {}", turn.number, turn.title());
        (Goal::Turn(turn.number), Choice::new(label).detail(detail))
    });
    let can_undo = Rewind::new(timeline, Goal::Undo, Part::Both, false).is_ok();
    turns.chain(can_undo.then(|| (Goal::Undo, Choice::new("Undo the last rewind")))).collect()
}

fn menu(timeline: &Timeline) -> String {
    let lines: String = choices(timeline).iter().map(|(_, it)| format!("{}\n", it.label)).collect();
    format!("{}Say how far: /rewind {ARGUMENTS}\n", harness_sdk::command::printable(&lines))
}

async fn pick_goal(cx: &Context, timeline: &Timeline) -> Result<Option<Goal>> {
    let (goals, choices): (Vec<_>, Vec<_>) = choices(timeline).into_iter().unzip();
    if goals.is_empty() {
        return Ok(Some(Goal::LastTurn));
    }
    let question = Question::new("Go back to before which turn?").choices(choices);
    Ok(question.pick(cx).await?.map(|index| goals[index]))
}

async fn pick_part(cx: &Context) -> Result<Option<Part>> {
    let choices = [
        Choice::new("The files and the conversation"),
        Choice::new("Only the conversation").detail("the files stay as they are"),
        Choice::new("Only the files").detail("the agent is told"),
    ];
    let index = Question::new("Take back what?").choices(choices).pick(cx).await?;
    Ok(index.map(|index| [Part::Both, Part::Conversation, Part::Files][index]))
}

/// Shows what would happen. If the person wants force, it shows what would happen then.
async fn confirm(cx: &Context, config: &Config, rewind: &mut Rewind<'_>) -> Result<bool> {
    loop {
        let effects = rewind.preview(cx, config).await?;
        let files = report::files(cx, rewind, &effects);
        // Indented, Markdown shows it as it is.
        let detail: String = files.lines().map(|line| format!("    {line}\n")).collect();
        let may_force = report::has_skipped(&effects) && !rewind.force;
        let force = may_force.then(|| Choice::new("Preview it with the skipped files overwritten"));
        let choices =
            Vec::from_iter([Choice::new("Rewind"), Choice::new("Cancel")].into_iter().chain(force));
        let question = Question::new(report::question(rewind)).detail(detail).choices(choices);
        match question.diff(report::diff(&effects)).pick(cx).await? {
            Some(2) => rewind.force = true,
            picked => return Ok(picked == Some(0)),
        }
    }
}
