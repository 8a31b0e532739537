#!/usr/bin/env python3
"""Races coding-agent harnesses against a scripted model server and prints the medians."""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import floor
import isolation
import targets
from arena import Arena, RunFailed
from contestants import CONTESTANTS, Contestant
from results import Results
from scenarios import DONE, SCENARIOS


def parse_arguments() -> argparse.Namespace:
    """The command line, with `contestants` resolved to installed ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, help="contestants (default: all installed)")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--rounds", type=int, default=3, help="samples behind each median (default: 3)")
    parser.add_argument("--timeout", type=float, default=600, help="seconds allowed per run (default: 600)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample; the table goes to stderr")
    arguments = parser.parse_args()
    defaults = [name for name, contestant in CONTESTANTS.items() if contestant.installed()]
    arguments.contestants = [CONTESTANTS[name] for name in arguments.only or defaults]
    if os.environ.get("HARNESS_BIN") and not CONTESTANTS["harness"].installed():
        parser.error("$HARNESS_BIN is not a file")
    if missing := [contestant.name for contestant in arguments.contestants if not contestant.installed()]:
        parser.error(f"not installed: {', '.join(missing)} (see README.md)")
    if not arguments.contestants:
        parser.error("no contestant is installed (see README.md)")
    return arguments


def version(contestant: Contestant, timeout_s: float) -> str:
    """What the contestant prints for `--version`."""
    with tempfile.TemporaryDirectory(prefix="race-") as scratch:
        arena = Arena(replace(contestant, arguments=["--version"]), Path(scratch), timeout_s)
        try:
            return (arena.run([]).stdout or arena.output("stderr")).strip()
        except RunFailed:
            return "unknown"


def race(scenario: str, arguments: argparse.Namespace, results: Results) -> None:
    """Runs one scenario. Contestants take turns, so that a noisy minute hits them all."""
    with tempfile.TemporaryDirectory(prefix="race-") as scratch:
        entered = [each for each in arguments.contestants if arguments.only or each.only_in in (None, scenario)]
        arenas = [Arena(each, Path(scratch, each.name), arguments.timeout) for each in entered]
        for round_number in range(1, arguments.rounds + 1):
            for arena in list(arenas):
                name = arena.contestant.name
                print(f"{scenario} {round_number}/{arguments.rounds} {name}", file=sys.stderr)
                try:
                    if round_number == 1:
                        arena.run([DONE])  # first-use setup and cold caches are not part of the race
                    results.add(scenario, name, SCENARIOS[scenario](arena))
                except RunFailed as failure:
                    results.failures.append(f"{scenario}, round {round_number}, {name}: {failure}")
                    arenas.remove(arena)
    results.load_average.append(os.getloadavg()[0])


def main() -> int:
    """Exits with 1 if any contestant failed a scenario."""
    arguments = parse_arguments()
    isolation.enter()
    versions = {contestant.name: version(contestant, arguments.timeout) for contestant in arguments.contestants}
    results = Results(versions, floor.measure())
    for scenario in arguments.scenarios:
        race(scenario, arguments, results)
    report = results.as_markdown() + "\n\n" + targets.as_markdown(results.medians())
    print(report, file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        print(results.as_json())
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
