from collections.abc import Sequence

from medsweep.console import say, say_table
from medsweep.pages.blocks import Block, Code, Finding, Table
from medsweep.pages.tables import for_reading, text_rows


def print_section(heading: str, blocks: Sequence[Block]) -> None:
    """Without its charts and pictures."""
    if blocks:
        say(f"\n{heading}")
    for block in blocks:
        if isinstance(block, Table):
            say_table(text_rows(for_reading(block)))
            say(block.caption)
        elif isinstance(block, str | Finding | Code):
            say(block if isinstance(block, str) else block.text)
