"""The Data pipeline tab, by clicks and keys."""

from xml.etree import ElementTree

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QImage

import onnx_models
from pipeline_files import WITH_NASTY_NAMES, write
from support import refusal, tensorstep
from tensorstep.ui.pipeline.export import export_pipeline

Key = Qt.Key


def show_tab(user):
    bar = user.window.tabs.tabBar()
    user.click(bar, bar.tabRect(user.window.tabs.indexOf(user.window.tabs.pipeline_host)).center())
    user.settle()
    return user.window.tabs.pipeline


def click_card(user, title):
    view = user.window.tabs.pipeline.view
    card = next(each for each in view.chart.cards if each.title == title)
    user.click(view.viewport(), view.mapFromScene(QPointF(card.x + card.width / 2, card.y + 12)))


def listed(panel):
    model = panel.side.model
    return {model.index(row, 0).data().strip(): model.index(row, 1).data() for row in range(model.rowCount())}


def svg_text(path):
    return "".join(ElementTree.parse(path).getroot().itertext())


def test_a_pipeline_file_opens_at_its_map_and_lists_settings(user, tmp_path):
    window = user.window
    user.open(write(tmp_path))
    panel = window.tabs.pipeline
    assert panel.isVisible() and not window.tree.isVisible() and "no model" in window.banner.text.text()
    assert not any(
        each.isEnabled() for each in window.commands.some("continue", "step", "next op", "terminate")
    )
    assert window.focusWidget() is panel.view and not panel.side.isVisible()
    click_card(user, "Cifar10Dataset")
    assert listed(panel) == {"sampler": "", "sampler_name": "RandomSampler", "usage": "None"}
    click_card(user, "Resize")
    assert (panel.side.title.text(), listed(panel)) == ("Resize", {"size": "8, 9"})

    visited = []
    for key in (Key.Key_Down, Key.Key_Right, Key.Key_Right, Key.Key_Left, Key.Key_Left, Key.Key_Escape):
        user.qtbot.keyClick(panel.view, key)
        visited.append(panel.view.selected and panel.view.selected.title)
    assert visited == ["HwcToChw", "Zip", "Batch", "Zip", "MapDataset", None]

    for toggle, part in ((panel.show_legend, panel.legend), (panel.show_side, panel.side)):
        assert part.isVisible()
        user.click(next(each for each in toggle.associatedObjects() if each.inherits("QToolButton")))
        assert not part.isVisible()
    click_card(user, "Resize")
    assert not panel.side.isVisible()
    user.press("zoom in")
    assert panel.view.zoom > 1
    user.press("fit")
    assert panel.view.zoom == 1

    user.open(onnx_models.mlp(tmp_path))
    assert window.graph.isVisible() and window.tree.isVisible()
    assert "no data pipeline" in show_tab(user).empty.text() and not panel.view.chart.cards


def test_the_tab_is_built_when_first_shown_and_exports_its_map(user, tmp_path):
    user.open("demo")
    assert user.window.tabs.pipeline is None
    cards = show_tab(user).view.chart.cards
    assert {each.stage.kind for each in cards} == {"Create", "Shuffle", "Map", "Operator", "Batch", "Repeat"}
    user.press("export", settle=False)
    user.pick_file(tmp_path / "map.svg")
    assert all(each.title in svg_text(tmp_path / "map.svg") for each in cards)
    export_pipeline(user.session.info.pipeline, tmp_path / "map.DOT")
    written = (tmp_path / "map.DOT").read_text("utf-8")
    assert written.count("->") == 4 and ">Create<" in written


def test_export_from_the_command_line(tmp_path):
    nasty = write(tmp_path, WITH_NASTY_NAMES)
    for arguments in ([nasty, "-o", "a.svg"], ["demo", "--view", "pipeline", "-o", "b.png"]):
        done = tensorstep("export", *arguments, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
    assert '<b>"a"</b>' in svg_text(tmp_path / "a.svg") and "z" * 100 not in svg_text(tmp_path / "a.svg")
    picture = QImage(str(tmp_path / "b.png"))
    assert picture.width() > picture.height() > 0
    assert "pipeline" in refusal(
        "export", onnx_models.mlp(tmp_path), "--view", "pipeline", "-o", tmp_path / "d.svg"
    )
