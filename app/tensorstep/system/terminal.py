"""Text that is safe to print."""

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    """Names come from users' files, so they never act on the terminal."""
    return text.translate(_CONTROLS)
