"""Use the main window as a person would: by clicks and keys."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import (
    QApplication,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QStyle,
    QStyleOptionViewItem,
)

from idle import is_idle
from support import find_node
from tensorstep.ui.window.main_window import MainWindow

LEFT = Qt.MouseButton.LeftButton


def in_view(view, key):
    return view.viewport().rect().contains(view.viewport_point(key))


class User:
    def __init__(self, qtbot):
        self.qtbot = qtbot
        self.window = MainWindow()
        self.window.show()

    def leave(self):
        self.window.shutdown()
        self.window.close()
        self.window.deleteLater()

    @property
    def session(self):
        return self.window.session_model.session

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        session_model = self.window.session_model
        self.until(
            lambda: (
                (
                    self.session is None
                    or (session_model.status is self.session.status and not session_model.status.busy)
                )
                and is_idle(session_model)
                and self.window.console.worker.idle
                and self.window.graph.view.settled
            )
        )
        QApplication.processEvents()

    def open(self, target):
        self.window.files.open(str(target))
        self.settle()

    def click(self, widget, position=None):
        self.qtbot.mouseClick(widget, LEFT, pos=position or widget.rect().center())

    def press(self, command, settle=True):
        action = self.window.commands[command]
        assert action.isEnabled(), command
        buttons = [
            each for each in action.associatedObjects() if each.inherits("QToolButton") and each.isVisible()
        ]
        if buttons:
            self.click(buttons[0])
        else:
            action.trigger()
        if settle:
            self.settle()

    def click_row(self, view, row, column=0):
        self.click(view.viewport(), view.visualRect(view.model().index(row, column)).center())
        self.settle()

    def dialog(self):
        self.until(QApplication.activeModalWidget)
        return QApplication.activeModalWidget()

    def answer(self, text):
        buttons = self.dialog().findChild(QDialogButtonBox).buttons()
        self.click(next(each for each in buttons if each.text().replace("&", "") == text))
        self.settle()

    def type_into(self, field, text):
        field.clear()
        self.qtbot.keyClicks(field, text)

    def pick_file(self, path):
        dialog = self.dialog()
        assert isinstance(dialog, QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.settle()

    def node(self, name):
        return find_node(self.session.program, name)

    def select(self, name):
        self.window.shared_cursor.select_node(self.node(name).id)
        self.settle()

    def tree_index(self, *labels):
        item = self.window.shared_cursor.outline.root
        for label in labels:
            item = next(child for child in item.children if child.label == label)
        return self.window.tree.model.index_of(item)

    def tick(self, *labels):
        view, index, option = self.window.tree.view, self.tree_index(*labels), QStyleOptionViewItem()
        view.scrollTo(index)
        option.rect, option.features = view.visualRect(index), option.ViewItemFeature.HasCheckIndicator
        box = view.style().subElementRect(QStyle.SubElement.SE_ItemViewItemCheckIndicator, option, view)
        self.click(view.viewport(), QPoint(box.center()))
        self.settle()

    def add_watchpoint(self, collection, condition, parameter=None, threshold=None):
        self.press("add watchpoint", settle=False)
        dialog = self.dialog()
        for box, wanted in (
            (dialog.collection, collection),
            (dialog.condition, condition),
            (dialog.parameter, parameter),
        ):
            if wanted:
                box.setCurrentIndex(box.findData(wanted))
        if threshold:
            self.type_into(dialog.fields[0], threshold)
        self.answer("OK")
