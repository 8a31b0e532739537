"""The table of contestants: how to start each one and how to call its tools.

Peers keep their defaults, except that telemetry, update checks, approvals and sandboxes are
off and the context window is one million tokens. In command lines, environment values and
files, $URL is the model server, $HOME the scratch home and $PROMPT the task.
"""

import json
import os
import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from replies import ToolCall

PEERS = Path(os.environ.get("PEERS") or Path(tempfile.gettempdir(), "peers")).resolve()
PEER_PROGRAMS = PEERS / "node" / "bin"


@dataclass(frozen=True)
class Contestant:
    """One harness, run as `*program *arguments` in a scratch workspace."""

    name: str
    program: Sequence[Path]
    arguments: Sequence[str]
    shell: Callable[[str], ToolCall]  # from a command
    read: Callable[[str], ToolCall]  # from an absolute path
    env: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)  # by path below the scratch home
    only_in: str | None = None  # the one scenario that it takes part in, unless `--only` names it

    def installed(self) -> bool:
        """Whether it can be started on this machine."""
        return all(path.is_file() for path in self.program)


def _call(tool: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(tool, json.dumps(arguments))


def _installed_file(peer: str, pattern: str) -> Path:
    modules = PEERS / peer / "node_modules"
    return min(modules.glob(pattern), default=modules / pattern, key=lambda path: len(str(path)))


_HARNESS = Contestant(
    name="harness",
    program=[Path(os.environ.get("HARNESS_BIN", "")).resolve()],
    arguments=shlex.split(
        "--profile coding --provider openai --base-url $URL/v1 --model mock"
        " --approval allow --sandbox off --context-window 1000000 --max-steps 1000 $PROMPT"
    ),
    env={"OPENAI_API_KEY": "mock", "HARNESS_HOME": "$HOME/.harness"},
    shell=lambda command: _call("bash", command=command),
    read=lambda path: _call("read_file", path=path),
)

_CODEX_CONFIG = """\
model = "mock"
model_provider = "mock"
model_context_window = 1000000
approval_policy = "never"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false

[model_providers.mock]
name = "mock"
base_url = "$URL/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
"""

# The native binary, without npm's Node launcher. Codex has no file-read tool.
_CODEX = Contestant(
    name="codex",
    program=[_installed_file("codex", "@openai/codex-linux-*/vendor/*/bin/codex")],
    arguments=shlex.split("exec --skip-git-repo-check --sandbox danger-full-access $PROMPT"),
    env={"CODEX_HOME": "$HOME/.codex", "MOCK_API_KEY": "mock"},
    files={".codex/config.toml": _CODEX_CONFIG},
    shell=lambda command: _call("exec_command", cmd=command),
    read=lambda path: _call("exec_command", cmd=f"cat {path}"),
)

_DSH = Contestant(
    name="dsh",
    program=[PEER_PROGRAMS / "node", _installed_file("dsh", "@deepseek-ai/dsh/lib/bin.js")],
    arguments=shlex.split("--profile headless $PROMPT"),
    env={
        "DSH_HOME": "$HOME/.dsh",
        "DSH_TELEMETRY_DISABLED": "1",
        "DSH_PERMISSION_MODE": "danger-full-access",
        "DEEPSEEK_BASE_URL": "$URL/v1",
        "DEEPSEEK_SEARCH_BASE_URL": "$URL/v1",
        "DEEPSEEK_API_KEY": "mock",
    },
    shell=lambda command: _call("bash", command=command, description="Run"),
    read=lambda path: _call("read", file_path=path),
)

_PI_PROVIDER = {
    "baseUrl": "$URL/v1",
    "api": "openai-completions",
    "apiKey": "mock",
    "models": [{"id": "mock", "contextWindow": 1_000_000}],
}

_PI = Contestant(
    name="pi",
    program=[PEER_PROGRAMS / "node", _installed_file("pi", "@mariozechner/pi-coding-agent/dist/cli.js")],
    arguments=shlex.split("--provider mock --model mock --print $PROMPT"),
    env={"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"},
    files={".pi/agent/models.json": json.dumps({"providers": {"mock": _PI_PROVIDER}})},
    shell=lambda command: _call("bash", command=command),
    read=lambda path: _call("read", path=path),
)

_OPENCODE_CONFIG = {
    "model": "mock/mock",
    "enabled_providers": ["mock"],
    "autoupdate": False,
    "share": "disabled",
    "permission": "allow",
    "provider": {
        "mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "$URL/v1", "apiKey": "mock"},
            "models": {"mock": {"limit": {"context": 1_000_000, "output": 32_000}}},
        }
    },
}

_OPENCODE = Contestant(
    name="opencode",
    program=[_installed_file("opencode", "opencode-linux-*/bin/opencode")],
    arguments=shlex.split("run $PROMPT"),
    env={
        "OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE_CONFIG),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_AUTOCOMPACT": "1",
        "OPENCODE_DISABLE_PRUNE": "1",
        # At start it installs its plugin SDK with a built-in npm client.
        "npm_config_offline": "true",
        "npm_config_registry": "$URL",
    },
    shell=lambda command: _call("bash", command=command),
    read=lambda path: _call("read", filePath=path),
)

CONTESTANTS = {
    contestant.name: contestant
    for contestant in (
        _HARNESS,
        _CODEX,
        _DSH,
        _PI,
        _OPENCODE,
        replace(
            _HARNESS,
            name="harness-sandboxed",
            arguments=["workspace" if word == "off" else word for word in _HARNESS.arguments],
            only_in="shell",
        ),
        replace(
            _HARNESS,
            name="harness-minimal",
            arguments=["minimal" if word == "coding" else word for word in _HARNESS.arguments],
            only_in="oneshot",
        ),
        replace(
            _CODEX,
            name="codex-sandboxed",
            arguments=shlex.split("exec --skip-git-repo-check --sandbox workspace-write $PROMPT"),
            only_in="shell",
        ),
        replace(
            _DSH,
            name="dsh-sandboxed",
            env={**_DSH.env, "DSH_PERMISSION_MODE": "workspace-write"},
            only_in="shell",
        ),
    )
}
