use super::Plan;

fn fault(source: &str) -> String {
    Plan::parse("w.yaml", source).err().unwrap_or_else(|| panic!("accepted:\n{source}")).to_string()
}

#[test]
fn each_fault_has_its_cause_line_column_and_remedy() {
    let step = |rest: &str| {
        format!("inputs: {{ topic: {{}} }}\nsteps:\n  find:\n    shell: ls\n  next:\n{rest}")
    };
    let agent = |prompt: &str| step(&format!("    needs: [find]\n    agent: \"Do {prompt}\""));
    for (source, parts) in [
        (String::new(), ["is empty", ":1:1", "steps:"]),
        ("steps:\n\ta: 1".into(), ["not YAML", ":2:", "spaces"]),
        ("steps: {}".into(), ["has 0", ":1:8", "NAME:"]),
        ("steps: {a: {shell: ls}}\n---\nsteps: {}".into(), ["second document", ":3:1", "keep one"]),
        ("stages: 1\nsteps: {a: {shell: ls}}".into(), ["no key `stages`", ":1:1", "steps"]),
        ("steps: {a-b: {shell: ls}, a_b: {shell: ls}}".into(), ["two steps", ":1:27", "rename"]),
        ("steps: {'a b': {shell: ls}}".into(), ["can't be a name", ":1:9", "letters"]),
        (step("    shell: ls\n    need: [find]"), ["no key `need`", ":7:5", "`needs`?"]),
        (step("    shell: ls\n    shell: ls"), ["given twice", ":7:5", "remove"]),
        (step("    shell: ls\n    agent: x"), ["both `shell` and `agent`", ":7:5", "two steps"]),
        (step("    needs: [find]"), ["does nothing", ":5:3", "`agent`"]),
        (
            step("    shell: ls\n    needs: [find, fnid]"),
            ["`fnid`, which is no step", ":7:19", "`find`?"],
        ),
        (step("    shell: ls\n    needs: next"), ["cycle: next needs next", ":7:12", "`needs`"]),
        (step("    shell: ls\n    retries: many"), ["whole number", ":7:14", "no unit"]),
        (step("    shell: ls\n    arguments: {}"), ["only with `tool`", ":7:5", "remove"]),
        (step("    shell: ls\n    env: { A-B: x }"), ["can't name a variable", ":7:12", "letters"]),
        (
            step("    shell: ls {{ inputs.topic }}"),
            ["read as code", ":6:15", "\"{{ inputs.topic }}\""],
        ),
        (
            step("    tool: bash\n    arguments: { command: 'ls {{ inputs }}' }"),
            ["read as code", ":7:27", "`env`"],
        ),
        (step("    agent: {{ inputs.topic }}"), ["must be a word", ":6:13", "quote"]),
        (step("    agent: x\n    if: inputs.topic && true"), ["can't be read", ":7:9", "`and`"]),
        (
            step("    agent: \"{{ steps.find.output }}\""),
            ["may not have run", ":6:16", "add `find`"],
        ),
        (
            step("    agent: |\n      One.\n      Two {{ inputs.topc }}"),
            ["no input `topc`", ":8:14", "`topic`?"],
        ),
        (agent("{{ steps.fnid.output }}"), ["no step `fnid`", ":7:19", "`find`?"]),
        (agent("{{ steps.find.outptu }}"), ["no `outptu`", ":7:19", "`output`?"]),
        (agent("{{ item }}"), ["`item` has no value", ":7:19", "`for_each`"]),
        (agent("{{ topic }}"), ["`topic` has no value", ":7:19", "inputs.NAME"]),
        (agent("{{ inputs.topic | shout }}"), ["no filter `shout`", ":7:34", "length"]),
        (agent("{{ inputs.topic is emptyy }}"), ["no test `emptyy`", ":7:35", "defined"]),
        (agent("{{ inputs.topic.split(' ') }}"), ["no methods", ":7:19", "| split"]),
        (agent("${{ inputs.topic }}"), ["no `$`", ":7:16", "remove"]),
        (agent("{{ steps.find.output > 5 }}"), ["is text", ":7:19", "| int"]),
        (agent("{{ true == inputs.topic }}"), ["is text", ":7:27", "quote"]),
        (agent(&format!("{{{{ {}1 }}}}", "1+".repeat(99_999))), ["1000 bytes", ":7:12", "split"]),
        (
            step("    agent: x\n    if: '{{ inputs.topic }} == 1'"),
            ["one expression", ":7:9", "braces"],
        ),
        (step("    shell: ls {{ index + 1 }}"), ["read as code", ":6:15", "env"]),
        (step("    shell: ls {% if inputs.topic %}x{% endif %}"), ["read as code", ":6:15", "env"]),
        (
            step("    agent: |\n      {{ inputs.topic }}\n      {{ inputs.top }}"),
            ["no input `top`", ":8:10", "topic"],
        ),
        (
            step("    agent: |\n      {{ inputs.topic }}\n      Two {{ ( }}"),
            ["can't be read", ":8:7", "Jinja"],
        ),
        (
            "inputs: {n: {type: integer, default: x}}\nsteps: [shell: ls]".into(),
            ["type integer", ":1:38", "default"],
        ),
    ] {
        let told = fault(&source);
        assert!(
            parts.iter().all(|part| told.contains(part)) && !told.contains("faults"),
            "{source}\n\n{told}"
        );
    }
}

#[test]
fn all_faults_are_reported_together_in_order() {
    let told = fault(
        "steps:\n  a: {shell: ls, needs: [c]}\n  b: {shell: ls, needs: [a], rety: 1}\n  c: {shell: ls, needs: [b]}",
    );
    let at = |part| told.find(part).unwrap_or_else(|| panic!("no {part} in {told}"));
    assert!(
        at("2 faults") < at("a needs c needs b needs a") && at("w.yaml:2:26") < at("w.yaml:3:30")
    );
}

#[test]
fn what_people_write_is_taken() {
    for source in [
        "steps: {a: {shell: true}}",
        "steps: {a: {shell: \"docker inspect -f '{{.Id}} {{index .Names 0}}' x\"}}",
        "steps: {run-it: {shell: ls}, b: {needs: run-it, agent: '{{ steps.run-it.output }} ${#x} a|b'}}",
        "steps:\n- shell: ls\n- shell: ls\n- agent: '{{ steps.step1.output }} {% raw %}{{ a | b }}{% endraw %}'",
        "steps: {a: &a {shell: ls, retries: 1}, b: {<<: [*a], timeout_s: 0.50, if: 'steps.a.output | int < 2', needs: a}}\n---\n",
    ] {
        Plan::parse("w.yaml", source).unwrap_or_else(|error| panic!("{source}\n{error}"));
    }
    for (name, source) in crate::file::STOCK {
        Plan::parse(name, source).unwrap_or_else(|error| panic!("{error}"));
    }
    let format = include_str!("../format.md").split("```").nth(1).unwrap();
    Plan::parse("format", format.trim_start_matches("yaml"))
        .unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let levels = (1..40).map(|it| format!("k{it}: &k{it} [*k{0}, *k{0}, *k{0}]\n", it - 1));
    assert!(fault(&format!("k0: &k0 x\n{}", String::from_iter(levels))).contains("16 MiB"));
    let chain = (1..99).map(|it| format!("k{it}: &k{it} [*k{}]\n", it - 1));
    assert!(fault(&format!("k0: &k0 x\n{}", String::from_iter(chain))).contains("64 deep"));
    assert!(fault(&"- ".repeat(100)).contains("64 deep"));
    assert!(fault(&format!("steps:\n{}", "- shell: ls\n".repeat(10_001))).contains("10000 steps"));
}
