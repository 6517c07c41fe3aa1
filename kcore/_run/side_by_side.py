"""Independent tasks on Python threads, which share the core's threads among them.

An executor would refuse to work for a thread that has outlived the main script.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kcore._threads import get_num_threads, threads

Tool = TypeVar("Tool")
Task = TypeVar("Task")
Result = TypeVar("Result")


def side_by_side(
    function: Callable[[Tool, Task], Result],
    tools: Sequence[Tool],
    tasks: Sequence[Task],
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Call function(tool, task) for each task, with one thread per tool. The calling thread uses the first tool.

    After an error or Ctrl-C, no further task starts, and `cancel` is called to stop those that are running.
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
