//! What happens to commands, case by case.

use harness_sdk::prelude::*;
use harness_seams::tools::Verdict::{Allow, Ask, Deny};

use crate::{Policy, leaving, loose, sandboxed};

#[tokio::test]
async fn ordinary_work_runs_in_a_sandbox() {
    let scripts = [
        "cargo test 2>&1 | tail -20",
        "cd a && RUST_LOG=debug cargo run -- --x=1 > out.txt",
        "for f in src/*.rs; do wc -l \"$f\"; done",
        "i=0; while [ $i -lt 3 ]; do i=$((i + 1)); echo $i; done",
        "for ((i = 0; i < 3; i++)); do echo ${i}; done",
        "git commit -m \"$(cat <<'EOF'\nDon't (ever) `rm` it :)\n\n1) a \"b\nEOF\n)\"",
        "python3 - <<'PY' 2>&1 | head\nimport os\nprint({'a': f\"{1}\"})\nPY",
        "cat > a.md <<'E'\n`a` `b` `c` ```rust\n$(rm x)\n```\nE\ncat a.md",
        "cat > a <<E\nhome is $HOME, `date`, \\$x\nE\ncat <<-F; echo\n\tb\n\tF",
        "files=(a b \"c d\"); echo \"${files[@]}\" ${#files[@]} ${files[0]}",
        "find . -name '*.py' -exec grep -l x {} + | xargs -I{} wc -l {}",
        "[[ $a =~ ^(x|y)[0-9]{2}$ && -n ${b:-} ]] || echo no",
        "case $x in a|b) echo 1 ;; *) echo 2 ;; esac",
        "f() { local x=$1; echo \"${x%.rs}\" ${x/a/b}; }; f a",
        "PY=python3; $PY x.py; \"$HOME/.cargo/bin/cargo\" build; $CC a.c",
        "diff <(sort a) <(sort b); echo $(dirname $(which cc)) $a/$b.c `pwd` `id`",
        "mkdir -p a/{b,c} && touch f{1..3} && git show HEAD@{1}",
        "sed -i 's/a/b/' x; awk '{print $1}' y; printf '%s\\n' $'a\\tb'",
        "while IFS= read -r line; do echo \"$line\"; done < a",
        "(cd a; make) && { time make test; } & wait",
        "source .venv/bin/activate && timeout 60 pytest \\\n  -q # rm x",
        "bash -lc 'make' && bash run.sh && sh <<'E'\nmake\nE",
        "echo rm; grep -r 'rm -rf' .; git clean -nd; git rm --cached a; git checkout -b x",
        "command -v rm; git restore --staged a; echo \"价格 $(echo 五) é\"; echo $()",
        "if ! grep -q a b; then echo x; elif true; then :; else exit 1; fi",
        "n=$(grep -c a b || true); echo $(( $(wc -l < a) * 2 )); export PATH=\"$PWD/bin:$PATH\"",
        "for t in tests/*.sh; do bash \"$t\"; done",
        "",
    ];
    crate::elsewhere::under("bash", json!({})).await.expect(Allow, sandboxed, &scripts).await;
    let wary = json!({ "deny": ["bash(git push *)"], "ask": ["bash(npm publish *)"] });
    let plain: Vec<_> = scripts.into_iter().filter(|script| !script.contains("$CC")).collect();
    crate::elsewhere::under("bash", wary).await.expect(Allow, sandboxed, &plain).await;
}

const DISGUISES: [&str; 38] = [
    "rm x",
    "/bin/rm x",
    "r''m x",
    "\\rm x",
    "r\\\nm x",
    "$'rm' x",
    "{rm,x}",
    "{,} rm x",
    "true\n\\rm x",
    "A=1 env -i B=2 rm x",
    "command -p rm x",
    "sudo -u root nice -n 5 timeout -s KILL 5 rm x",
    "exec -a y rm x",
    "bash -euo pipefail -c 'cd a && rm x'",
    "sh -c \"sh -c 'rm x'\"",
    "bash <<'E'\nrm x\nE",
    "bash <<< 'rm x'",
    "eval 'r'm x",
    "trap 'rm x' EXIT",
    "ls | xargs -n 1 rm",
    "find . -exec rm {} \\;",
    "echo $(rm x)",
    "echo \"`rm x`\"",
    "cat <(rm x)",
    "cat <<E\n  $(rm x)\nE",
    "echo ${a:-$(rm x)}",
    "echo ${a[$(rm x)]}",
    "echo $(( $(rm x) ))",
    "a=($(rm x))",
    "[[ $(rm x) ]]",
    "f() { rm x; }",
    "( (rm x) )",
    "time -- rm x",
    "env - rm x",
    "bash -c - 'rm x'",
    "echo > \"$(rm x)\"",
    "echo $(echo $(echo $(echo $(rm x))))",
    "c='rm -f'; $c x",
];

const UNCLEAR: [&str; 14] = [
    "$(echo rm) x",
    "$'\\x72m' x",
    "/bin/r? x",
    "a=r; b=m; $a$b x",
    "c=$(echo rm); $c x",
    "echo rm x | sh",
    "eval \"$x\"",
    "source <(echo rm x)",
    "env -S 'rm x'",
    "x='a[$(rm x)]'; echo $((x))",
    "cat <<E\nE \necho '$(rm x)'\nE",
    "echo `echo '`; rm x; `'`",
    "((echo a); (rm x))",
    "echo 'unclosed",
];

#[tokio::test]
async fn deleting_asks_even_in_a_sandbox() {
    let policy = Policy::new(json!({})).await;
    policy.expect(Ask, sandboxed, &DISGUISES).await;
    policy.expect(Ask, sandboxed, &UNCLEAR).await;
    let others = [
        "rmdir a",
        "unlink a",
        "shred a",
        "find . -delete",
        "git -C a clean -fd",
        "git reset --hard",
        "git checkout -- .",
        "git restore a",
        "git stash drop",
        "git read-tree -u --reset HEAD",
        "git checkout-index -fa",
        "git submodule deinit -f .",
        "git submodule update --force",
        "rsync -a --delete a b",
    ];
    policy.expect(Ask, sandboxed, &others).await;
    let policy = Policy::new(json!({ "allow": ["bash(rm -r build/*)"] })).await;
    policy.expect(Allow, sandboxed, &["rm -r build/a && make", "rm -r build/*.o"]).await;
    policy
        .expect(Ask, sandboxed, &["rm -r build/../src", "rm -r build/a src", "rm -r build/$x"])
        .await;
}

#[tokio::test]
async fn a_deny_rule_beats_every_allowance_and_disguise() {
    let deny = ["bash(rm *)", "bash(git push --force *)", "bash(chmod -Rf *)", "bash(npm publish)"];
    let policy =
        Policy::new(json!({ "mode": "allow", "allow": ["*", "unsandboxed"], "deny": deny })).await;
    for call in [loose, sandboxed, leaving] {
        policy.expect(Deny, call, &DISGUISES).await;
        policy.expect(Deny, call, &UNCLEAR).await;
    }
    let denied = [
        "git -C x push origin --force",
        "git push --forc",
        "git $x",
        "git push $f",
        "git -c alias.p=push p --force",
        "chmod -f -R 0 a",
        "npm -q publish",
    ];
    policy.expect(Deny, loose, &denied).await;
    let others = [
        "git push",
        "git commit -m push --force",
        "git commit -m \"$m\"",
        "rmdir a",
        "echo rm",
        "chmod -R 0 a",
        "npm run publish",
    ];
    policy.expect(Allow, loose, &others).await;
    let reason = policy.decide(&loose("ls; /bin/rm -r 'a b'")).await.reason;
    assert_eq!(reason, "the deny rule `bash(rm *)` forbids `/bin/rm -r 'a b'`");
}

#[tokio::test]
async fn an_ask_rule_beats_an_allow_rule_and_offers_nothing() {
    let policy = Policy::new(json!({ "allow": ["bash"], "ask": ["bash(git push*)"] })).await;
    policy.expect(Ask, sandboxed, &["git push origin", "$GIT push", "git \"$verb\""]).await;
    policy.expect(Allow, loose, &["git pull", "rm x"]).await;
    assert!(policy.decide(&loose("git push")).await.rules.is_empty());
}

#[tokio::test]
async fn an_allow_rule_must_cover_everything() {
    let allow = [
        "bash(cargo test *)",
        "bash(git status)",
        "bash(env *)",
        "bash(sudo apt *)",
        "bash(CC=* make)",
        "bash(find *)",
        "bash(git log *)",
        "bash(git push *)",
    ];
    let policy = Policy::new(json!({ "allow": allow })).await;
    let covered = [
        "cargo test",
        "'cargo'   test -p \"$x\" 2>&1 | tail -5 && git status >/dev/null",
        "RUST_BACKTRACE=1 timeout 60 cargo test",
        "for p in a b; do cargo test -p $p; done",
        "bash -c 'cargo test'",
        "sudo apt update",
        "CC=clang make",
        "cargo test <<E\n$(git status)\nE",
    ];
    policy.expect(Allow, loose, &covered).await;
    let uncovered = [
        "cargo testx",
        "'cargo test'",
        "./cargo test",
        "git status -s",
        "cargo $x",
        "cargo tes?",
        "PATH=. cargo test",
        "PATH=.; cargo test",
        "for PATH in .; do cargo test; done",
        "printf -v PATH .; cargo test",
        "printf %n PATH; cargo test",
        "echo {PATH}>/dev/null; cargo test",
        "echo ${BASH_ENV:=x}; cargo test",
        "https_proxy=x; cargo test",
        "export LD_PRELOAD=x; cargo test",
        "cd /tmp && cargo test",
        "env touch x",
        "env LD_PRELOAD=x cargo test",
        "sudo cargo test",
        "LD_PRELOAD=x CC=clang make",
        "cargo test $(touch x)",
        "cargo test $((x))",
        "cargo test ${!x} ",
        "cargo test ${x@P}",
        "[[ $x -eq 1 ]] && cargo test",
        "cargo test > $x",
        "cargo test >& x",
        "cargo test < /dev/tcp/example.com/80",
        "git push --receive-pack=x .",
        "apt update",
        "command CI=1 cargo test",
        "(( cargo test '$(touch x)(' ))",
        "git push $(echo --receive-pack=x) .",
        "git log --output=x",
        "find . \"$(echo -exec)\" touch x \\;",
    ];
    policy.expect(Ask, loose, &uncovered).await;
}

#[tokio::test]
async fn only_harmless_forms_of_known_programs_are_read_only() {
    let policy = Policy::new(json!({})).await;
    policy
        .expect(Allow, loose, &["pwd", "echo a | sort -u | sed -n 1,2p | wc -l", "date +%F"])
        .await;
    let others = [
        "sort -o x",
        "sort --out=x",
        "sort --compress-program=x",
        "uniq - x",
        "sed -n '1w x'",
        "sed -n 1e",
        "rg --pre x a",
        "find -exec id \\;",
        "find -fprint x",
        "date 0101",
        "env",
        "./pwd",
        "echo /etc/*",
        "pwd() { pwd | pwd & }; pwd",
        "git status",
        "cat a",
    ];
    policy.expect(Ask, loose, &others).await;
}

#[tokio::test]
async fn only_its_own_rule_lets_a_command_leave_the_sandbox() {
    let policy =
        Policy::new(json!({ "allow": ["*", "bash", "bash(*)", "unsandboxed(git push *)"] })).await;
    policy.expect(Allow, leaving, &["git push", "git push origin 2>&1 | tail -3"]).await;
    policy
        .expect(
            Ask,
            leaving,
            &[
                "make",
                "pwd",
                "",
                "git push; make",
                "git push ./mine",
                "git push -u mine",
                "git push --repo=mine",
                "cd a && git push",
                "git -c core.sshCommand=x push",
            ],
        )
        .await;
    let policy = Policy::new(json!({ "deny": ["unsandboxed"] })).await;
    policy.expect(Deny, leaving, &["pwd"]).await;
    policy.expect(Allow, sandboxed, &["make"]).await;
}

#[tokio::test]
async fn offered_rules_are_narrow_and_literal() {
    let policy = Policy::new(json!({})).await;
    let cases: [(_, &[&str]); 15] = [
        (loose("cargo test -p a | tail; cargo test"), &["bash(cargo test *)"]),
        (leaving("git push origin main"), &["unsandboxed(git push *)"]),
        (loose("python3 -m pytest -q"), &["bash(python3 -m pytest *)"]),
        (loose("python x.py"), &["bash(python x.py)"]),
        (loose("sudo make install"), &["bash(sudo make install)"]),
        (loose("CC=cc make"), &["bash(CC=cc make)"]),
        (sandboxed("make; rm -rf 'a *' \"it's\""), &[r"bash(rm -rf 'a *' 'it'\''s')"]),
        (sandboxed("rm *"), &[]),
        (loose("ls | xargs rm"), &[]),
        (loose("echo 1 | sudo python3.11 -u"), &[]),
        (loose("make -f - <<E\na:\nE"), &[]),
        (leaving("git push ./mine"), &[]),
        (sandboxed("rm $x"), &[]),
        (loose("make; eval $x"), &[]),
        (loose("python -c 'a\nb'"), &[]),
    ];
    for (call, rules) in cases {
        let decision = policy.decide(&call).await;
        assert_eq!(
            (decision.verdict, &decision.rules),
            (Ask, &rules.iter().map(|it| it.to_string()).collect())
        );
    }
    let policy = Policy::new(json!({ "allow": ["bash(rm -r '~' '*')"] })).await;
    policy.expect(Allow, sandboxed, &["rm -r \\~ \"*\""]).await;
    policy.expect(Ask, sandboxed, &["rm -r ~ '*'", "rm -r '~' *", "rm -r '~' a"]).await;
}

#[tokio::test]
async fn no_size_or_depth_brings_the_parser_down() {
    let policy = Policy::new(json!({})).await;
    let nests = [
        "(", "$(", "${a:-", "\"$(", "{ ", "if ", "! ", "time ", "<(", "$((", "`\"", "`$(", "eval ",
        "env ", "a=(", "f() ", "coproc ",
    ];
    let starts = [
        ("[[ ", "! "),
        ("[[ ", "( "),
        ("[[ ", "a && "),
        ("echo $((", "("),
        ("((", "-"),
        ("((", "a="),
        ("((", "1?"),
        ("echo ", "{''"),
    ];
    for (start, nest) in nests.map(|nest| ("", nest)).into_iter().chain(starts) {
        for bytes in [400, 4000] {
            let script = format!("{start}{}x))'", nest.repeat(bytes / nest.len()));
            policy
                .expect(
                    Ask,
                    sandboxed,
                    &[&script, &(script[..script.len() - 1].to_owned() + "; rm x")],
                )
                .await;
        }
    }
    let long = policy.decide(&sandboxed(&"a".repeat(1 << 20))).await;
    assert!(long.reason.contains("longer than 128 KiB"), "{long:?}");
    let file = format!("cat > a <<'E'\n{}E", "fn a() { `b` }\n".repeat(8000));
    policy.expect(Allow, sandboxed, &[&file]).await;
}
