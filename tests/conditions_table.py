"""The manual's table of conditions. Run this file to bring docs/watchpoints.md up to date."""

import re
from pathlib import Path

from tensorstep.watch.conditions import CONDITIONS

MANUAL = Path(__file__).resolve().parents[1] / "docs" / "watchpoints.md"


def with_current_table(text):
    rows = ["| Collection | Condition | Detects | Parameters (default) |", "|---|---|---|---|"]
    for condition in CONDITIONS.values():
        parameters = ", ".join(
            f"`{each.name}`" + ("" if each.default is None else f" ({each.default:g})")
            for each in condition.parameters
        )
        rows.append(f"| {condition.collection} | `{condition.id}` | {condition.detects} | {parameters} |")
    before, _, after = re.split(r"(?<=<!-- conditions -->\n)(.*)(?=<!-- /conditions -->)", text, flags=re.S)
    return before + "\n".join(rows) + "\n" + after


if __name__ == "__main__":
    MANUAL.write_text(with_current_table(MANUAL.read_text("utf-8")), "utf-8")
