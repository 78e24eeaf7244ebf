"""Draws the comparison's CPU per turn: `python -m tests.bench.plot compare.jsonl cpu.svg`."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

WORKLOADS = ("burst", "paced", "crowd")


def main(source, target):
    rows = [json.loads(line) for line in Path(source).read_text().splitlines()]
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, 3, figsize=(9, 2), sharey=True, layout="constrained")
    for workload, panel in zip(WORKLOADS, panels, strict=True):
        cpu = {row["server"]: row["cpu_ms_per_turn"] for row in rows if row["workload"] == workload}
        colours = ["#2563eb" if server == "ontoken" else "#a1a1aa" for server in cpu]
        panel.bar_label(panel.barh(list(cpu), list(cpu.values()), color=colours), fmt=" %.1f")
        panel.set(title=workload, xticks=[], xlim=(0, max(cpu.values()) * 1.25))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("CPU milliseconds per turn; less is better", fontsize="medium")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
