"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done and the share of it that is finished. It may raise to stop the work."""


def silent(activity: str, done: float) -> None:
    """Report to nobody."""


def part(progress: Progress, activity: str, index: int = 0, count: int = 1) -> Progress:
    """Report inner work as part `index` of the `count` equal parts of `activity`."""
    return lambda _, done: progress(activity, (index + done) / count)


def span(progress: Progress, start: float, stop: float) -> Progress:
    """Report inner work as the stretch from `start` to `stop` of the whole."""
    return lambda activity, done: progress(activity, start + done * (stop - start))
