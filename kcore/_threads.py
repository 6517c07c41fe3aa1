"""How many threads the core may use, and how Python tasks divide them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, TypeVar

from kcore._core import cpu, dispatch, scheduler
from kcore._machine import usable_processors

MAX_THREADS = 1024

Tool = TypeVar("Tool")
Task = TypeVar("Task")
Result = TypeVar("Result")

_process_threads: int | None = None
_context_threads: ContextVar[int | None] = ContextVar("kcore_threads", default=None)


def _checked(n: int | None) -> int | None:
    if n is None:
        return None
    if not isinstance(n, Integral) or isinstance(n, bool):
        raise TypeError(f"the number of threads must be an integer or None, not {n!r}")
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {n}")
    return int(n)


def get_num_threads() -> int:
    """Return the largest number of threads that a kernel call would use in the current context.

    Unless it was set by `threads` or `set_num_threads`, this is the smallest of OpenMP's limit (which follows
    `OMP_NUM_THREADS` and threadpoolctl), the CPU affinity and the container's quota.
    """
    if not scheduler.has_openmp:
        return 1
    return _context_threads.get() or _process_threads or min(scheduler.openmp_limit(), usable_processors())


def set_num_threads(n: int | None) -> None:
    """Set the number of threads for the whole process.

    Parameters
    ----------
    n : int or None
        The number of threads, from 1 to 1,024. None restores the default.
    """
    global _process_threads
    _process_threads = _checked(n)


@contextmanager
def threads(n: int | None) -> Iterator[None]:
    """Set the number of threads inside a `with` block. Other Python threads and tasks are not affected.

    Parameters
    ----------
    n : int or None
        The number of threads, from 1 to 1,024. With None, the block uses the setting of the whole process.
    """
    token = _context_threads.set(_checked(n))
    try:
        yield
    finally:
        _context_threads.reset(token)


def side_by_side(
    function: Callable[[Tool, Task], Result],
    tools: Sequence[Tool],
    tasks: Sequence[Task],
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Call function(tool, task) for each task, with one thread per tool. The calling thread uses the first tool.

    After an error or Ctrl-C, no further task starts, and `cancel` is called to stop those that are running. The
    core's threads are divided among the tools. An executor would refuse a thread that has outlived the main script.
    """
    if len(tools) == 1:
        return [function(tools[0], task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    errors: list[BaseException] = []
    waiting, n_threads = enumerate(tasks), max(1, get_num_threads() // len(tools))

    def guarded(action: Callable[..., None], *arguments: Any) -> None:
        try:
            action(*arguments)
        except BaseException as error:
            errors.append(error)
            cancel()

    def work(tool: Tool) -> None:
        with threads(n_threads):
            for index, task in waiting:
                if errors:
                    return
                results[index] = function(tool, task)

    helpers = [threading.Thread(target=guarded, args=(work, tool)) for tool in tools[1:]]
    for helper in helpers:
        guarded(helper.start)
    guarded(work, tools[0])
    for helper in helpers:
        while helper.is_alive():
            guarded(helper.join)
    if errors:
        raise errors[0]
    return results


def show_config() -> None:
    """Print the instruction set, the number of threads and the compiler."""
    print(f"instruction set: {dispatch.current()} (of {', '.join(dispatch.available())})")
    print(f"threads: {get_num_threads()} ({'OpenMP' if scheduler.has_openmp else 'built without OpenMP'})")
    print(f"compiler: {cpu.compiler}")
