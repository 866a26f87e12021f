import pytest

from window_user import User


@pytest.fixture
def user(qtbot):
    user = User(qtbot)
    yield user
    user.leave()
