import textwrap


def first_line(error: BaseException) -> str:
    """Of the deepest cause. PyTorch wraps that in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return textwrap.shorten(f"{type(error).__name__}: {str(error).strip()}".splitlines()[0], 200, placeholder="...")
