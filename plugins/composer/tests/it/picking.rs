use harness_composer::Picked::{self, Chosen, Dismissed, Pending, Wrote};
use harness_composer::{Item, Picker};

use crate::support::{DOWN, ESC, UP, pasted, rows, typed};

fn picker(count: usize, multiple: bool, open: bool) -> Picker {
    let items = (0..count).map(|n| Item { label: format!("item {n}"), detail: String::new() });
    Picker::new(items.collect(), 1, multiple, open)
}

fn press(picker: &mut Picker, keys: &str) -> Picked {
    let mut results = typed(keys).into_iter().map(|input| picker.handle(&input));
    results.find(|picked| *picked != Pending).unwrap_or(Pending)
}

#[test]
fn keys_give_an_answer() {
    let (one, several, open) = ((false, false), (true, false), (false, true));
    let cases = [
        (3, one, "\r", Chosen(vec![1])),
        (3, one, "3", Chosen(vec![2])),
        (3, one, "40x ", Pending),
        (3, one, &pasted("1\r"), Pending),
        (3, one, &format!("{UP}{UP}\r"), Chosen(vec![2])),
        (3, one, ESC, Dismissed),
        (3, open, "no\x03", Dismissed),
        (3, several, "\r", Chosen(vec![1])),
        (3, several, "  \r", Chosen(vec![])),
        (3, several, &format!("{DOWN} 1\r"), Chosen(vec![0, 2])),
        (3, open, "1", Pending),
        (3, open, "1\r", Chosen(vec![0])),
        (3, open, "12 is wrong\r", Wrote("12 is wrong".into())),
        (3, open, "in 2 days\r", Wrote("in 2 days".into())),
        (3, open, &format!("{DOWN}{DOWN}\r2\r"), Wrote("2".into())),
        (3, open, &format!("no{UP}\r"), Chosen(vec![2])),
        (0, open, "1\r", Wrote("1".into())),
        (0, one, &format!("{UP}{DOWN}\r"), Pending),
        (10_000, one, "m 777\r", Chosen(vec![777])),
        (20, one, "zz\r", Pending),
        (20, one, "19z\x7f\r", Chosen(vec![19])),
        (20, several, "12 \x1517 \r", Chosen(vec![12, 17])),
        (20, open, "zz\r", Wrote("zz".into())),
        (20, open, &format!("item{UP}\r"), Wrote("item".into())),
    ];
    for (count, (multiple, open), keys, picked) in cases {
        assert_eq!(press(&mut picker(count, multiple, open), keys), picked, "{count} {keys:?}");
    }
}

#[test]
fn a_short_list_is_shown_whole() {
    let items = [("Yes", "once"), ("Always allow cargo test in this folder", "saves a rule")];
    let items = items.map(|(label, detail)| Item { label: label.into(), detail: detail.into() });
    let mut picker = Picker::new(items.into(), 1, false, true);
    let expected = [
        "  1. Yes  once",
        "❯ 2. Always allow cargo test",
        "     in this folder",
        "     saves a rule",
        "  Type your own answer",
        "  enter confirms · esc cancels",
    ];
    assert_eq!(rows(&picker.view(30, 10)), expected);
    assert_eq!(picker.view(30, 10).cursor, None);
    assert_eq!(rows(&picker.view(30, 2)), expected[1..3]);
    press(&mut picker, "no");
    let view = picker.view(30, 10);
    assert_eq!((&*rows(&view)[4], view.cursor), ("❯ no", Some((4, 4))));
}

#[test]
fn a_long_list_scrolls_under_its_filter() {
    let mut picker = picker(30, true, false);
    press(&mut picker, &format!("2{DOWN} {DOWN}"));
    let hints = "  ↑↓ move · 3/12 · space toggles · enter confirms · esc cancels";
    assert_eq!(rows(&picker.view(80, 4)), ["› 2", "  [x] item 12", "❯ [ ] item 20", hints]);
    press(&mut picker, "z");
    assert_eq!(rows(&picker.view(80, 2)), ["› 2z", "  Nothing matches"]);
}
