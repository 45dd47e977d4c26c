"""The console that every command prints to."""

from typing import Any

from rich.console import Console


def plain_console(**settings: Any) -> Console:
    """Users' text is never read as markup, and a replay line is never broken."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, **settings)
