from launching.notebooks import LOOP, SCALE, SETUP, write_notebook


def test_the_source_panel_shows_the_guilty_cell_without_the_notebook(user, tmp_path):
    window, notebook = user.window, write_notebook(tmp_path / "train.ipynb", SETUP, SCALE, LOOP)
    window.files.open(str(notebook))
    user.answer("Open")
    user.until(lambda: window.session_model.ready)
    notebook.unlink()
    user.press("continue")
    user.until(lambda: window.source.where.text() == "train.ipynb, cell 2, line 4")
    code = window.source.code.text
    assert code.toPlainText().rstrip() == SCALE and not window.source.edit.isEnabled()
    assert code.extraSelections()[0].cursor.selectedText().strip() == SCALE.splitlines()[-1].strip()
    user.click_row(window.source.calls, 1)
    user.until(lambda: code.toPlainText().rstrip() == LOOP)
