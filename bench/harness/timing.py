"""Times kcore and its peers in turns, so that a noisy machine slows them alike."""

import math
import time

from kcore._core.memory import forget_spare, has_spare

BUDGET_SECONDS = 3
MIN_ROUNDS, MAX_ROUNDS = 2, 9
SLOW_SECONDS = 10  # A call this long averages the noise out by itself, so it runs once.
OUT_OF_THE_RACE = 2  # A peer this many times slower than the fastest cannot change the ratio.


def race(benchmark, ours, peers, *, check=None, calls=1):
    """Return kcore's result, its best time a call, each peer's, and kcore's on recycled pages (or None).

    The first two times are on new pages, which the system must clear; the last is that of a call that follows another.

    `check(name, ours, theirs)` sees each peer's first result. `calls` batches calls too short to time singly.
    """
    ours = _batched(ours, calls)
    peers = {name: _batched(peer, calls) for name, peer in peers.items()}

    first, result = _timed(ours)
    times = {}
    for name, peer in peers.items():
        seconds, theirs = _timed(peer)
        times[name] = [seconds]
        if check:
            check(name, result, theirs)
        del theirs

    held, recycled = [], []
    forget_spare()

    def between_rounds():
        held.clear()  # Frees kcore's last result off the clock.
        if has_spare():
            recycled.append(_timed(ours, on_new_pages=False)[0])
            forget_spare()
        for name in _contenders(times):
            times[name].append(_timed(peers[name])[0])
        if has_spare():  # The peer is kcore too, and would gain as much.
            recycled.clear()
        forget_spare()
        _wait_until_idle()

    rounds = math.ceil(BUDGET_SECONDS / (first + min(map(min, times.values()), default=0)))
    rounds = min(max(rounds, MIN_ROUNDS), MAX_ROUNDS)
    benchmark.pedantic(lambda: held.append(ours()), setup=between_rounds, rounds=rounds)
    held.clear()

    best = min(first, benchmark.stats["min"]) if benchmark.stats else first
    peer_seconds = {name: min(seconds) / calls for name, seconds in times.items()}
    return result, best / calls, peer_seconds, min(recycled, default=None)


def in_turns(functions, check):
    """The best time of each in a dict of functions. `check(first, other)` sees their results."""
    times, results = {name: [] for name in functions}, []
    for done in range(MAX_ROUNDS):
        if done > MIN_ROUNDS and sum(map(sum, times.values())) > 4 * BUDGET_SECONDS:
            break
        for name, function in functions.items():
            seconds, result = _timed(function)
            times[name].append(seconds)
            results = results or [result]
            check(results[0], result)
            del result
    return {name: min(seconds) for name, seconds in times.items()}


def best_time(function):
    return in_turns({"": function}, check=lambda *_: None)[""]


def sprint(ours, theirs, seconds=0.015):
    """Each one's best time, from two short turns: for many quick cases."""
    best = {ours: math.inf, theirs: math.inf}
    for function in (ours, theirs, ours, theirs):
        if 20 * min(best.values()) < best[function] < math.inf:
            continue
        _wait_until_idle(step=0.005)
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            result = function()
            best[function] = min(best[function], time.perf_counter() - start)
            del result
    return best[ours], best[theirs]


def on_new_pages(function):
    """For `sprint`, whose calls would otherwise reuse the pages of the last result."""

    def call():
        forget_spare()
        return function()

    return call


def _contenders(times):
    fastest = min(map(min, times.values()), default=0)
    return [
        name
        for name, seconds in times.items()
        if min(seconds) < SLOW_SECONDS and (len(seconds) < 2 or min(seconds) < OUT_OF_THE_RACE * fastest)
    ]


def _batched(function, calls):
    def batch():
        for _ in range(calls - 1):
            function()
        return function()

    return batch


def _timed(function, on_new_pages=True):
    if on_new_pages:
        forget_spare()
    _wait_until_idle()
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def _wait_until_idle(step=0.01, patience=2):
    """OpenBLAS, OpenMP and XLA workers spin after a call, and would take cores from the next contestant."""
    for _ in range(round(patience / step)):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 10:
            return
