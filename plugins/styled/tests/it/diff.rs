use fastrand::Rng;
use harness_styled::{Style, diff};

use crate::support::{AWKWARD, assert_fit, assert_harmless, soup, styled, texts};

#[track_caller]
fn check(unified: &str, shown: &[&str]) {
    assert_eq!(texts(&diff(unified, 60)), shown);
}

#[test]
fn files_have_names_and_lines_have_numbers() {
    let unified = "diff --git a/x y b/x y\nindex 12..ab 100644\n--- a/x y\t\n+++ b/x y\t\n\
        @@ -9,2 +9,2 @@\n a\n-b\n+c\n@@ -20,0 +21 @@ fn f()\n+d\n\
        --- /dev/null\n+++ b/z\n@@ -0,0 +1 @@\n+e\n--- a/z\n+++ a/z\n";
    let first = ["x y", " 9   a", "10 - b", "10 + c", "   ⋮ fn f()", "21 + d"];
    check(unified, &[&first[..], &["", "z (new)", " 1 + e", "", "a/z"]].concat());
}

#[test]
fn changed_words_are_marked() {
    let lines = diff("@@ -1,2 +1,2 @@\n-let a = old(1);\n-this\n+let a = new(1, 2);\n+that\n", 60);
    assert_eq!(styled(&lines, Style::RED.and(Style::REVERSED)), ["old"]);
    assert_eq!(styled(&lines, Style::GREEN.and(Style::REVERSED)), ["new", ", 2"]);
}

#[test]
fn content_cannot_pass_for_a_header() {
    check(
        "@@ -1 +1,2 @@\n--- a\n+++ b\n+@@ -1 +1 @@\n",
        &["1 - -- a", "1 + ++ b", "2 + @@ -1 +1 @@"],
    );
    let forged = "diff --git a/x b/x\n--- a/y\n+++ b/y\n";
    check(forged, &["x", "", "y"]);
}

#[test]
fn invisible_changes_show() {
    let cases = [
        ("a\r", r"a\r"),
        ("a  ", "a··"),
        ("a\t", "a→  "),
        ("\ta", "→   a"),
        ("a\u{a0}b", r"a\u{a0}b"),
        ("a\u{200d}\u{e0041}\u{fe0f}", r"a\u{200d}\u{e0041}\u{fe0f}"),
        ("a\x1b[8m", r"a\u{1b}[8m"),
    ];
    for (new, shown) in cases {
        check(&format!("@@ -1 +1 @@\n-a\n+{new}\n"), &["1 - a", &format!("1 + {shown}")]);
    }
    let note = "\\ No newline at end of file";
    check(&format!("@@ -1 +1 @@\n-a\n{note}\n+a\n"), &["1 - a", note, "1 + a"]);
}

#[test]
fn notes_and_malformed_lines_are_kept() {
    let notes = ["old mode 100644", "new mode 100755", "Binary files a/x and b/x differ"];
    check(&format!("diff --git a/x b/x\n{}", notes.join("\n")), &[&["x"], &notes[..]].concat());
    check("@@ -1 +1 @@\n a\n+more\n@@ x\n…\n", &["1   a", "  + more", "@@ x", "…"]);
}

#[test]
fn long_lines_fold_under_the_gutter() {
    let unified = "@@ -0,0 +1 @@\n+0123456789ab cd\n";
    assert_eq!(texts(&diff(unified, 16)), ["1 + 0123456789ab", "  +  cd"]);
    assert_eq!(texts(&diff(unified, 12)), ["+ 0123456789", "+ ab cd"]);
}

#[test]
fn any_diff_fits_and_loses_nothing() {
    #[rustfmt::skip]
    let structure = [
        "W", "W", " ", "\n", "\n+", "\n-", "\n ", "\n\\", "\n--- ", "\n+++ ", "\n--- a/W\n+++ b/W", "\nindex ",
        "\ndiff --git ", "\n@@ -1,3 +1,3 @@", "\n@@ -18446744073709551615,9 +0,0 @@", "/dev/null",
    ];
    let pieces = [&structure, &structure, AWKWARD].concat();
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let (text, width) = (soup(random, &pieces, 40), random.usize(..40));
        let lines = diff(&text, width);
        assert_harmless(&lines);
        assert_fit(&lines, width, &text);
        let shown = texts(&lines).concat().replace([' ', '+', '-', '⋮'], "");
        for word in (0..40).map(|index| format!("w{index}z")) {
            assert_eq!(shown.contains(&word), text.contains(&word), "{word} of {text:?}");
        }
    }
}
