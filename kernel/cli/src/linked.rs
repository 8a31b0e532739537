//! The stock plugins, linked in so that `cargo install` gives a whole program.

use harness_kernel::load::Linked;

pub static PLUGINS: &[Linked] = &[
    ("agent-loop", &harness_agent_loop::PLUGIN),
    ("artifacts-files", &harness_artifacts_files::PLUGIN),
    ("cmd-gc", &harness_cmd_gc::PLUGIN),
    ("cmd-replay", &harness_cmd_replay::PLUGIN),
    ("cmd-sessions", &harness_cmd_sessions::PLUGIN),
    ("compaction", &harness_compaction::PLUGIN),
    ("fs-local", &harness_fs_local::PLUGIN),
    ("gc", &harness_gc::PLUGIN),
    ("http", &harness_http::PLUGIN),
    ("llm", &harness_llm::PLUGIN),
    ("llm-anthropic", &harness_llm_anthropic::PLUGIN),
    ("llm-meter", &harness_llm_meter::PLUGIN),
    ("llm-openai", &harness_llm_openai::PLUGIN),
    ("llm-responses", &harness_llm_responses::PLUGIN),
    ("llm-retry", &harness_llm_retry::PLUGIN),
    ("media", &harness_media::PLUGIN),
    ("output-schema", &harness_output_schema::PLUGIN),
    ("policy-approval", &harness_policy_approval::PLUGIN),
    ("prompt", &harness_prompt::PLUGIN),
    ("session-log", &harness_session_log::PLUGIN),
    ("shell-local", &harness_shell_local::PLUGIN),
    ("tool-bash", &harness_tool_bash::PLUGIN),
    ("tool-basics", &harness_tool_basics::PLUGIN),
    ("tool-fs", &harness_tool_fs::PLUGIN),
    ("tools", &harness_tools::PLUGIN),
    ("ui-oneshot", &harness_ui_oneshot::PLUGIN),
    ("workspace", &harness_workspace::PLUGIN),
];
