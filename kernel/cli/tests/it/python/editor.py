"""Drives the agent that the command line names, with the official ACP client.

SERVERS holds the MCP servers to pass, in the protocol's form. acp/real.rs scripts the model.
"""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent
from pydantic import BaseModel

Update = TypeVar("Update")

MODELS: dict[str, type[BaseModel]] = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/close": schema.CloseSessionResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_mode": schema.SetSessionModeResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}
ABILITIES = {"elicitation": {"form": {}}, "session": {"notices": {}}, "auth": {"terminal": True}}


class Editor:
    """Allows each call once, but for a deletion, which it leaves waiting."""

    def __init__(self) -> None:
        self.traffic: list[StreamEvent] = []
        self.updates: list[object] = []
        self.permissions: list[schema.ToolCallUpdate] = []
        self.is_stuck = asyncio.Event()
        self.has_prompts = asyncio.Event()

    async def session_update(self, update: object, **_: Any) -> None:
        self.updates.append(update)
        if isinstance(update, schema.AvailableCommandsUpdate) and any(
            "simple-prompt" in command.name for command in update.available_commands
        ):
            self.has_prompts.set()

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        self.permissions.append(tool_call)
        if tool_call.kind == "delete":
            self.is_stuck.set()
            await asyncio.Event().wait()
        once = next(option.option_id for option in options if option.kind == "allow_once")
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=once))

    async def create_elicitation(self, **_: Any) -> schema.AcceptElicitationResponse:
        return schema.AcceptElicitationResponse(action="accept", content={"choice": "1"})

    def of(self, kind: type[Update]) -> list[Update]:
        return [update for update in self.updates if isinstance(update, kind)]

    def chunks(self) -> list[str]:
        blocks = (chunk.content for chunk in self.of(schema.AgentMessageChunk))
        return [block.text for block in blocks if isinstance(block, schema.TextContentBlock)]

    def diffs(self) -> list[tuple[str, str | None, str]]:
        parts = (part for call in self.of(schema.ToolCallProgress) for part in call.content or [])
        diffs = (part for part in parts if isinstance(part, schema.FileEditToolCallContent))
        return [(diff.path, diff.old_text, diff.new_text) for diff in diffs]

    def validate(self) -> None:
        """The models pass over what they don't know, so each message must also come out whole."""
        methods: dict[object, str] = {}
        for event in self.traffic:
            message = event.message
            if event.direction == StreamDirection.OUTGOING:
                if "method" in message:
                    methods[message.get("id")] = message["method"]
                continue
            method = message.get("method") or methods[message["id"]]
            sent = message["params" if "method" in message else "result"]
            read = MODELS[method].model_validate(sent).model_dump(mode="json", by_alias=True, exclude_unset=True)
            assert read == sent, f"{method} sent\n{sent}\nwhich reads as\n{read}"


@asynccontextmanager
async def connect() -> AsyncIterator[tuple[acp.Agent, Editor]]:
    editor = Editor()
    async with acp.spawn_agent_process(
        cast(acp.Client, editor),
        *sys.argv[1:],
        env=os.environ,
        transport_kwargs={"stderr": None},
        observers=[editor.traffic.append],
        use_unstable_protocol=True,
    ) as (agent, _):
        abilities = schema.ClientCapabilities.model_validate(ABILITIES)
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=abilities)
        yield agent, editor
    editor.validate()


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=words)


async def main() -> None:
    cwd = Path.cwd()
    edit = (str(cwd / "a.txt"), "old\n", "new\n")
    given = {"cwd": str(cwd), "mcpServers": json.loads(os.environ["SERVERS"])}
    servers = schema.NewSessionRequest.model_validate(given).mcp_servers

    async with connect() as (agent, editor):
        session = (await agent.new_session(cwd=str(cwd), mcp_servers=servers)).session_id
        await editor.has_prompts.wait()
        answer = await agent.prompt(session_id=session, prompt=[text("work")])
        assert answer.stop_reason == "end_turn"
        assert "".join(editor.chunks()) == "All of it is done."
        assert editor.diffs() == [edit]
        assert [entry.content for entry in editor.of(schema.AgentPlanUpdate)[0].entries] == ["Edit"]
        assert any(isinstance(part, schema.FileEditToolCallContent) for part in editor.permissions[0].content or [])
        assert editor.of(schema.AgentThoughtChunk)
        assert editor.of(schema.UsageUpdate)

        turn = asyncio.create_task(agent.prompt(session_id=session, prompt=[text("delete")]))
        await editor.is_stuck.wait()
        await agent.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"
        await agent.set_session_mode(session_id=session, mode_id="plan")
        await agent.set_config_option(session_id=session, config_id="effort", value="low")
        await agent.close_session(session_id=session)

    async with connect() as (agent, editor):
        assert [found.session_id for found in (await agent.list_sessions(cwd=str(cwd))).sessions] == [session]
        loaded = await agent.load_session(session_id=session, cwd=str(cwd), mcp_servers=[])
        assert loaded and loaded.modes and loaded.modes.current_mode_id == "plan"
        answer = await agent.prompt(session_id=session, prompt=[text("again")])
        assert answer.stop_reason == "max_tokens"
        assert len(editor.of(schema.UserMessageChunk)) == 2
        assert editor.chunks() == ["All of it is done.", "Cut"]
        assert editor.diffs() == [edit]
        assert editor.of(schema.Notice)


asyncio.run(asyncio.wait_for(main(), timeout=120))
