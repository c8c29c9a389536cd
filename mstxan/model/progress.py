"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[int, int | None], None]
"""Takes what is done, and the total if that is known."""
