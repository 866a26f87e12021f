"""The Why panel, by clicks, in a live run and in its recording."""

from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication

from tensorstep.ui.watching.why_panel import LINE, TENSOR, TEXT

pytest.importorskip("torch")

SCRIPT = """\
import torch
from torch.utils.data import DataLoader

torch.manual_seed(0)
pairs = [{"a": torch.rand(3), "b": torch.rand(3), "uid": f"<b>{n}"} for n in range(8)]
pairs[6]["b"] = pairs[6]["a"]
model = torch.nn.Linear(3, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in DataLoader(pairs, 4):
    diff = model(batch["a"]) - model(batch["b"])
    squared = (diff * diff).sum(-1)
    loss = squared.sqrt().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.mark.parametrize("recorded", [False, True])
def test_each_link_leads_to_its_line_and_its_element(user, tmp_path, recorded):
    window, script = user.window, Path(tmp_path, "pairs.py")
    script.write_text(SCRIPT)
    user.window.files.open(str(script))
    user.answer("Open")
    user.press("continue")
    if recorded:
        user.session.save(tmp_path / "run.tstep")
        user.open(tmp_path / "run.tstep")
    why = window.why
    if recorded:
        user.click(window.banner.button)
    user.until(lambda: why.model.rows and why.isVisible() and not why.visibleRegion().isEmpty())
    assert window.banner.text.text().startswith("Inf in the gradient of sqrt, step 1, pairs.py:12")
    texts = {row.title: row.reason.text for row in why.model.rows}
    assert texts["Sample"] == 'row 2 is record 6 of list (uid "<b>6")' and "1e-12" in texts["Try"]

    user.click_row(why.view, 2, LINE)
    user.until(lambda: window.source.where.text() == "pairs.py:10")
    user.click_row(why.view, 0, TEXT)
    user.until(lambda: window.source.where.text() == "pairs.py:12")
    assert window.shared_cursor.node.phase == "backward"
    user.click_row(why.view, 0, TENSOR)
    user.until(lambda: window.tabs.tensor.pages.readout.text() == "[2] = 0.0")

    user.click(why.copy)
    copied = QApplication.clipboard().text()
    assert "```text\nInf in the gradient of sqrt" in copied and "Sample: row 2" in copied
