"""The one error that users see."""


class TensorstepError(Exception):
    """Something the user can put right. The message is one sentence that names the cause."""
