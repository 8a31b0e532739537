"""Collects samples and renders their medians as Markdown or JSON."""

import json
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Results:
    """Everything one race measured."""

    versions: dict[str, str]  # by contestant, in column order
    floor: dict[str, float]
    load_average: list[float] = field(default_factory=list)  # after each scenario
    # scenario -> metric -> contestant -> one value per round
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, scenario: str, contestant: str, metrics: dict[str, float]) -> None:
        """Records one round."""
        for metric, value in metrics.items():
            self.samples.setdefault(scenario, {}).setdefault(metric, {}).setdefault(contestant, []).append(value)

    def medians(self) -> dict[str, dict[str, dict[str, float]]]:
        """`samples` with each list replaced by its median."""
        return {
            scenario: {metric: {name: median(values) for name, values in row.items()} for metric, row in rows.items()}
            for scenario, rows in self.samples.items()
        }

    def as_json(self) -> str:
        """The medians and the samples behind them."""
        return json.dumps({"medians": self.medians(), **vars(self)}, indent=1)

    def as_markdown(self) -> str:
        """A table of medians, then the floors, versions and failures."""
        table = [["", *self.versions]]
        for scenario, rows in self.medians().items():
            for metric, row in rows.items():
                cells = (number(row[name]) if name in row else "-" for name in self.versions)
                table.append([f"{scenario}: {metric}", *cells])
        notes = [
            *(f"floor: {metric}: {number(value)}" for metric, value in self.floor.items()),
            *(f"version of {name}: {version}" for name, version in self.versions.items()),
            "load average after each scenario: " + ", ".join(f"{load:.1f}" for load in self.load_average),
            *(f"FAILED {failure}" for failure in self.failures),
        ]
        return "\n".join([*aligned(table), "", *(f"- {note}" for note in notes)])


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def aligned(table: list[list[str]]) -> list[str]:
    first, *rest = (max(3, *map(len, column)) for column in zip(*table))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in rest)]
    return [
        "| " + " | ".join([label.ljust(first), *map(str.rjust, cells, rest)]) + " |"
        for label, *cells in (table[0], rule, *table[1:])
    ]
