"""The one error that users see."""


class TensorstepError(Exception):
    """Something the user can put right. The message is one sentence that names the cause."""


class TargetFailed(TensorstepError):
    """The target raised or died before a command had what it needed."""
