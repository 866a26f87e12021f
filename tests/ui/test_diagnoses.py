"""A silent fault in the window, by clicks."""

import pytest

pytest.importorskip("torch")

SCRIPT = """\
import torch
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    loss = model(torch.randn(4, 3)).square().mean()
    loss.backward()
    optimizer.step()
"""


def test_a_forgotten_zero_grad_is_explained_and_can_be_muted(user, tmp_path):
    window, script = user.window, tmp_path / "forgets.py"
    script.write_text(SCRIPT)
    window.files.open(str(script))
    user.answer("Open")
    user.press("continue")
    user.until(lambda: window.source.where.text() == "forgets.py:6")
    assert window.banner.text.text().startswith("Gradients are never cleared")
    assert window.banner.details.text() == "forgets.py:6: Call optimizer.zero_grad() before backward()."
    user.until(lambda: [each.diagnosis for each in window.findings.model.rows] == ["stale-gradients"])

    user.click(window.why.mute)
    user.until(
        lambda: window.banner.text.text() == "Nothing found in 5 steps." and not window.findings.model.rows
    )
    window.session_model.restart()
    user.settle()
    user.press("continue")
    assert window.banner.text.text() == "Nothing found in 5 steps."
    window.raise_panel(window.findings)
    user.click(window.findings.muted.button)
    user.until(lambda: window.banner.text.text().startswith("Gradients are never cleared"))
