"""The errors that users see."""


class TensorstepError(Exception):
    """Something the user can put right. The message is one sentence that names the cause."""


class TargetFailed(TensorstepError):
    """The target raised or died before a command had what it needed."""


def headline(error: BaseException) -> str:
    said = "".join(str(error).splitlines()[:1])[:200].rstrip(".")
    return type(error).__name__ + (f": {said}" if said else "")


def own_error_text(error: BaseException) -> str:
    return f"Tensorstep met an error of its own ({headline(error)})"
