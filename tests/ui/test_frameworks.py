"""The examples of JAX and MindSpore in the window, by clicks."""

import sys
from pathlib import Path

import pytest

from accessibility import barriers
from support import mindspore_python
from tensorstep.ui.window.start_page import EXAMPLES


def opened(user, framework):
    python = sys.executable if framework == "jax" else mindspore_python()
    (path,) = [each for each in EXAMPLES if framework in Path(each).name]
    page = user.window.start_page
    page.ensureWidgetVisible(page.cards[path])
    user.click(page.cards[path])
    user.type_into(user.dialog().python, python)
    user.answer("Open")
    return Path(path)


@pytest.mark.parametrize(("framework", "guilty"), [("jax", "jnp.sqrt("), ("mindspore", "/ brightest")])
def test_continue_lands_on_the_guilty_line(user, framework, guilty):
    path, window = opened(user, framework), user.window
    user.press("continue")
    line = next(number for number, text in enumerate(path.read_text().splitlines(), 1) if guilty in text)
    user.until(lambda: window.source.where.text() == f"{path.name}:{line}")
    assert window.source.isVisible() and barriers(window) == []
