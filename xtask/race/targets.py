"""Our figures as ratios to the best peer of the same run, beside the ratios that we aim for."""

from typing import NamedTuple

from results import aligned, number

Medians = dict[str, dict[str, dict[str, float]]]


class Target(NamedTuple):
    """The best peer's figure is to be `times` ours."""

    label: str
    scenario: str
    metric: str
    times: int
    ours: str = "harness"


_TARGETS = [
    Target("Start to first request (ms)", "oneshot", "start to first request (ms)", 8),
    Target("Peak memory, one turn (MiB)", "oneshot", "peak RSS (MiB)", 6),
    Target("Shell step (ms)", "shell", "overhead per step (ms)", 4),
    Target("Shell step, sandbox on (ms)", "shell", "overhead per step (ms)", 6, "harness-sandboxed"),
    Target("Read step, last 50 of 500 (ms)", "read", "overhead, last 50 steps (ms)", 6),
    Target("CPU for 100,000 deltas (ms)", "stream", "CPU above one-shot (ms)", 8),
    Target("200 MB of output: time (ms)", "flood", "tool call to next request (ms)", 2),
    Target("200 MB of output: memory (MiB)", "flood", "peak RSS (MiB)", 6),
    Target("First request, `minimal` (bytes)", "oneshot", "first request (bytes)", 1, "harness-minimal"),
]


def as_markdown(medians: Medians) -> str:
    """A row for each target that both we and a peer ran for."""
    table = [["", "harness", "Best peer", "Ratio", "Target", "Met"]]
    for label, scenario, metric, times, ours in _TARGETS:
        row = medians.get(scenario, {}).get(metric, {})
        alike = (name for name in row if name.endswith("-sandboxed") == ours.endswith("-sandboxed"))
        peers = [(row[name], name) for name in alike if not name.startswith("harness")]
        if peers and row.get(ours, 0) > 0:
            best, name = min(peers)
            ratio = best / row[ours]
            met = "yes" if ratio >= times else "no"
            table.append([label, number(row[ours]), f"{name}, {number(best)}", f"1/{ratio:.1f}", f"1/{times}", met])
    return "\n".join(aligned(table)) if table[1:] else ""
