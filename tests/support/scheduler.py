"""What the scheduler tells of its threads and tasks. This imports little, since subprocesses use it too."""

from kcore._core.scheduler import (
    has_openmp,
    set_poll_seconds,
    swap_nanoseconds_worth_a_thread,
    take_largest_team,
    tasks_left,
    threads_used,
)

__all__ = [
    "has_openmp",
    "set_poll_seconds",
    "swap_nanoseconds_worth_a_thread",
    "take_largest_team",
    "tasks_left",
    "threads_used",
]
