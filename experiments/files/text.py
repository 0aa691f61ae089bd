"""Keep text from logs and scenarios harmless wherever it is shown."""


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that it can't drive a terminal or reorder a page."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
