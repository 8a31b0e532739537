use super::*;

/// What was shown, and the calls, when `text` comes a byte at a time.
fn read(text: &str, has_tools: bool) -> (String, Vec<(String, String)>, Reply) {
    let (mut reply, mut shown) = (Reply::new(has_tools), String::new());
    for byte in text.bytes() {
        reply.push(&[byte]);
        shown.extend(reply.fresh());
    }
    let calls = reply.parts().into_iter().filter_map(|part| match part {
        Part::ToolCall(call) => Some((call.name, call.arguments)),
        _ => None,
    });
    (shown, calls.collect(), reply)
}

fn written(name: &str, arguments: &str) -> String {
    format!("{CALL_START}{NAME_START}{name}\", \"arguments\": {arguments}}}\n{CALL_END}")
}

#[test]
fn text_comes_whole_and_calls_stay_out_of_it() {
    let (one, other) = (written("a", r#"{"x": 1}"#), written("b", "{}"));
    let (shown, calls, reply) = read(&format!("1 <2, 你好 🙂\n{one}\n{one}\n{other}"), true);
    assert_eq!(shown, "1 <2, 你好 🙂");
    assert_eq!(calls, [("a".into(), r#"{"x": 1}"#.into()), ("b".into(), "{}".into())]);
    assert!(!reply.has_strayed());
    assert!(read(&format!("{one}\nIt says"), true).2.has_strayed());
}

#[test]
fn without_tools_nothing_is_a_call() {
    let (shown, calls, _) = read(&written("a", "{}"), false);
    assert_eq!((shown, calls), (written("a", "{}"), Vec::new()));
}

#[test]
fn tags_within_arguments_are_text() {
    let arguments = json!({ "content": format!("{CALL_END} and {CALL_START}") }).to_string();
    let text = written("write_file", &arguments);
    assert_eq!(read(&text, true).1, [("write_file".into(), arguments)]);
    let inner = text.rfind(CALL_START).unwrap() + CALL_START.len();
    let reply = read(&text[..inner], true).2;
    assert!(!reply.has_opened_a_call() && !reply.has_strayed());
    assert!(read(&format!("{text}\n{CALL_START}"), true).2.has_opened_a_call());
}

#[test]
fn faulty_arguments_keep_the_name() {
    assert_eq!(read(&written("a", r#""{\"x\": 1}""#), true).1[0].1, r#"{"x": 1}"#);
    let cut = format!("{CALL_START}{NAME_START}a\", \"arguments\": {{\"x\": \"unfini");
    assert_eq!(read(&cut, true).1, [("a".into(), r#"{"x": "unfini"#.into())]);
    assert_eq!(read(&written("a", "{x: 1}"), true).1[0].0, "a");
}
