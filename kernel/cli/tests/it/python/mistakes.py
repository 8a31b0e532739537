"""What the SDK refuses as it is defined. This needs no harness, only the SDK on the path."""

import re
import unittest
from pathlib import Path
from typing import Any

import harness_sdk
from harness_sdk import Plugin

CONTRACTS = (Path(__file__).resolve().parents[5] / "docs/reference/contracts.md").read_text("utf-8")


def named(kind: str) -> list[str]:
    return re.findall(rf"^### {kind} `(.+)`$", CONTRACTS, re.MULTILINE)


class Mistakes(unittest.TestCase):
    def setUp(self) -> None:
        self.plugin = Plugin("trial")

    def test_the_stock_names_and_modes_are_those_of_the_reference(self) -> None:
        modes = re.findall(r"^Mode: (\w+)\.", CONTRACTS, re.MULTILINE)
        self.assertEqual(harness_sdk._MODES, dict(zip(named("Hook"), modes)))
        self.assertCountEqual(harness_sdk._STOCK_SERVICES, named("Service"))
        self.assertCountEqual(harness_sdk._LISTS, named("List"))

    def test_the_reference_allows_no_output_that_the_sdk_refuses(self) -> None:
        self.assertNotRegex(CONTRACTS, r"Mode: waterfall\..* Output: [^`]*(null|any JSON)\.")
        verdicts = CONTRACTS.split("### tools.Verdict\n")[1].split("\n#")[0]
        self.assertCountEqual(harness_sdk._VERDICTS, re.findall(r'\| `"(\w+)"` \|', verdicts))

    def test_a_near_miss_is_refused_with_the_stock_name(self) -> None:
        slips = ["tools/pre_execute", "Tools.preExecute", "tool/pre-execute", "pre-execute"]
        for hook in [*slips, "tools/pre-exeucte", "tools/pre-executes", "tools/pre-exacute"]:
            with self.assertRaisesRegex(ValueError, "Did you mean `tools/pre-execute`"):
                self.plugin.waterfall(hook)
        for service, meant in [("web_search", "web-search"), ("FS", "fs")]:
            with self.assertRaisesRegex(ValueError, f"Did you mean `{meant}`"):
                self.plugin.provide(service)
        with self.assertRaisesRegex(ValueError, "Did you mean `tools/guards`"):
            self.plugin.contribute("tools/guard", {})

    def test_other_names_are_free(self) -> None:
        for name in ["lint", "s3", "search", "execute", "tools", "mine/pre-execute"]:
            self.plugin.provide(name)
            self.plugin.on(name)
            self.plugin.contribute(name, {})
        self.assertEqual(self.plugin._warnings, [])

    def test_the_wrong_mode_is_refused_with_the_right_decorator(self) -> None:
        with self.assertRaisesRegex(ValueError, r"Use `@plugin.waterfall\("):
            self.plugin.on("tools/pre-execute")
        with self.assertRaisesRegex(ValueError, r"Use `@plugin.on\("):
            self.plugin.serial("session/appended")
        with self.assertRaisesRegex(ValueError, r"Use `@plugin.serial\("):
            self.plugin.waterfall("host/booted")

    def test_the_wrong_parameters_are_refused(self) -> None:
        def judge(use: Any) -> None: ...

        with self.assertRaisesRegex(TypeError, r"`tools/execute`.*def judge\(input, next\)"):
            self.plugin.waterfall("tools/execute")(judge)
        with self.assertRaisesRegex(TypeError, r"\(event\)"):
            self.plugin.on("session/appended")(lambda: None)
        with self.assertRaisesRegex(TypeError, r"\(question\)"):
            self.plugin.serial("mine/ask")(lambda question, next: None)

    def test_any_parameters_that_fit_are_accepted(self) -> None:
        self.plugin.serial("host/booted")(lambda: None)
        self.plugin.waterfall("tools/execute")(lambda *both: None)
        self.plugin.on("session/appended")(lambda event, more=1: None)
        self.plugin.on("mine/news")(print)
        self.assertEqual(len(self.plugin._registrations), 4)

    def test_a_config_that_is_no_dataclass_is_told_the_remedy(self) -> None:
        class Config:
            pace: int = 1

        with self.assertRaisesRegex(TypeError, "put `@dataclass` above `class Config`"):
            Plugin("trial", config=Config)
