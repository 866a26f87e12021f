"""MindSpore's graphs and summaries in the window."""

from PySide6.QtWidgets import QListView

from mindspore_views import WEIGHT, graph_file, mindir, summary_folder, written


def show_tab(user, title):
    tabs = user.window.tabs
    index = next(each for each in range(tabs.count()) if tabs.tabText(each) == title)
    user.click(tabs.tabBar(), tabs.tabBar().tabRect(index).center())
    user.settle()


def test_a_mindir_from_the_open_dialog_shows_its_weights_and_cannot_run(user, tmp_path):
    window = user.window
    path = written(tmp_path / "NET.MINDIR", mindir())
    offered = {path, written(tmp_path / "graph.pb", b""), *summary_folder(tmp_path)}
    written(tmp_path / "notes.txt", b"")
    user.press("open", settle=False)
    user.dialog().setDirectory(str(tmp_path))
    view = user.dialog().findChild(QListView, "listView")

    def listed():
        rows = range(view.model().rowCount(view.rootIndex()))
        return {tmp_path / view.model().index(row, 0, view.rootIndex()).data() for row in rows}

    user.until(lambda: listed() == offered)
    user.pick_file(path)
    controls = window.commands.some("continue", "pause", "step", "next op", "step over", "terminate")
    assert not any(each.isEnabled() for each in controls)
    assert window.banner.isVisible() and "open its dump folder" in window.banner.text.text()

    user.select("fc.weight")
    show_tab(user, "Tensor")
    grid = window.tabs.tensor.pages.grid
    user.until(lambda: grid.values_at(1, 2))
    assert grid.values_at(1, 2) == [WEIGHT[1, 2]]
    user.select("Neg-op0")
    assert window.tabs.tensor.shown_tensor.missing == "NET.MINDIR holds no values of this tensor."


def test_a_graph_file_shows_the_source_lines_that_it_notes(user, tmp_path):
    user.open(written(tmp_path / "graph.pb", graph_file()))
    user.select("Split-op1")
    assert user.window.source.isVisible() and user.window.source.frame.code == "a, b = split(x)"


def test_a_summary_folder_that_is_still_being_written_shows_graph_pipeline_and_note(user, tmp_path):
    summary, _ = summary_folder(tmp_path)
    whole = summary.read_bytes()
    written(summary, whole[:-3])
    user.press("open folder", settle=False)
    user.pick_file(tmp_path)
    assert (
        user.window.graph.isVisible()
        and user.node("Split-op1").id in user.window.shared_cursor.outline.item_of
    )
    assert f"{summary.name} is cut short or still being written" in user.window.banner.details.text()
    show_tab(user, "Data pipeline")
    titles = {card.title for card in user.window.tabs.pipeline.view.chart.cards}
    assert titles == {"MnistDataset", "Map", "Resize", "Batch"}
    written(summary, whole)
    user.press("restart")
    assert user.window.banner.isVisible() and not user.window.banner.details.text()
