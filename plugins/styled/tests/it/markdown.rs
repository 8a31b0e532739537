use harness_styled::{Style, markdown};

use crate::support::{styled, texts};

#[track_caller]
fn check(source: &str, width: usize, shown: &[&str]) {
    assert_eq!(texts(&markdown(source, width)), shown);
}

#[test]
fn markup_becomes_style() {
    let lines = markdown("## Head ##\n**b** *i* _j_ `c` ~~s~~ **`d`** **src/**", 80);
    assert_eq!(texts(&lines), ["Head", "b i j c s d src/"]);
    assert_eq!(styled(&lines, Style::BOLD.and(Style::MAGENTA)), ["Head"]);
    assert_eq!(styled(&lines, Style::BOLD), ["b", "src/"]);
    assert_eq!(styled(&lines, Style::ITALIC), ["i", "j"]);
    assert_eq!(styled(&lines, Style::CYAN), ["c"]);
    assert_eq!(styled(&lines, Style::STRUCK), ["s"]);
    assert_eq!(styled(&lines, Style::BOLD.and(Style::CYAN)), ["d"]);
}

#[test]
fn what_only_looks_like_markup_is_kept() {
    let cases = [
        "Vec<T> and <div class=\"a\">x</div> <!-- y -->",
        "<script>",
        "__init__.py, snake_case_name, _a and b",
        "a * b * c, 2*x + 3*y, x**2 + y**2",
        "src/*.rs and tests/*.rs, *.c,*.h",
        "**/*.rs and **/*.py",
        "a/**/b and c/**/d",
        "~/a and b~/c~",
        r"C:\Users\.config \\host\share \d+\.\(x\)",
        "handlers[name](event) <std::vec> [1] a[0]",
        "[1]: https://example.com/_a_/b",
        "#hashtag",
        "+ added",
        ">= 2 and a | b",
    ];
    for text in cases {
        check(text, 80, &[text]);
    }
    check(r"\*a\* &lt; &#27;", 80, &[r"*a* < \u{1b}"]);
}

#[test]
fn links_show_their_address() {
    check("[good.com](http://bad.com)", 80, &["good.com (http://bad.com)"]);
    check("[http://a.b](http://a.b) <http://c.d>", 80, &["http://a.b <http://c.d>"]);
    check("[a](b \"c\") ![d](e.png)", 80, &["a (b) \"c\" image: d (e.png)"]);
}

#[test]
fn lines_are_kept_and_gaps_are_single() {
    check("\n\na\r\nb  \n\n\n\nc\n# d\n***\n\n", 5, &["a", "b", "", "c", "", "d", "─────"]);
    check(" \n\n", 5, &[]);
}

#[test]
fn lists_and_quotes_hang() {
    let source = "9. one two three\n  - four five six\n    - [x] a\n    - [ ] b\n10. c\n\n    d";
    let shown =
        ["9. one two", "   three", "   ◦ four five", "     six", "     ✓ a", "     ☐ b", "10. c"];
    check(source, 14, &[&shown[..], &["", "    d"]].concat());
    check("> one two three\n>\n> - a\n\nb", 10, &["│ one two", "│ three", "│", "│ • a", "", "b"]);
    check("- - - abc def", 7, &["• ◦ ▪", "abc def"]);
}

#[test]
fn code_can_be_copied() {
    let source =
        "- a\n  ```\n  one **two** three\n\n    b\n  ```\n> ~~~\n> c\nd\n\n    e *f* g h i";
    let shown = ["• a", "```", "one **two** three", "", "  b", "```", "~~~", "c", "~~~", "d"];
    check(source, 10, &[&shown[..], &["", "    e *f* g h i"]].concat());
    check("````\n```\n\n", 10, &["````", "```", "", "````"]);
    assert_eq!(styled(&markdown("```json\n[1]\n```", 10), Style::YELLOW), ["1"]);
}

#[test]
fn tables_fit_or_become_records() {
    let source = "| Name | N | Note |\n|---|--:|---|\n| `a|b` | 10 | one two three |\n| 漢 | 2 |";
    let rule = "─────┼────┼──────────────";
    let wide = ["Name │  N │ Note", rule, "a|b  │ 10 │ one two three", "漢   │  2 │ "];
    check(source, 80, &wide);
    let rule = "─────┼────┼────────";
    let rows = ["a|b  │ 10 │ one two", "     │    │ three", rule, "漢   │  2 │ "];
    check(source, 19, &[&["Name │  N │ Note", rule], &rows[..]].concat());
    let first = ["Name: a|b", "N: 10", "Note: one two", "  three"];
    check(source, 14, &[&first[..], &["────────────", "Name: 漢", "N: 2"]].concat());
    check("a|b\n-|-\n1<br>2|3|4", 20, &["a │ b │ ", "──┼───┼──", "1 │ 3 │ 4", "2 │   │ "]);
}
