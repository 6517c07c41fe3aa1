"""The kinds of row that a benchmark can add to the table."""

import statistics

from numpy.testing import assert_array_equal

from bench.harness.agreement import assert_agree
from bench.harness.memory import peak_memory
from bench.harness.table import Row
from bench.harness.targets import NO_TARGET
from bench.harness.timing import in_turns, race, sprint


class Bench:
    """`ours` is a function of no arguments; `peers` and `baselines` map names to such functions.

    pytest-benchmark allows one timed row (`speedup` or `time_over`) a test; other rows are unlimited.
    """

    def __init__(self, request, rows):
        self._request = request
        self._rows = rows
        self._only = request.config.getoption("peer").lower()

    def wants(self, peer):
        """Whether the command line's `--peer` leaves this peer in."""
        return self._only in peer.lower()

    def speedup(self, case, ours, peers, target=NO_TARGET, *, calls=1, tolerance=None, compare=True):
        """The fastest peer's time over kcore's. Fails if a peer's result differs; returns kcore's."""

        def check(name, result, theirs):
            assert_agree(result, theirs, name=name, tolerance=tolerance)

        peers = {name: peer for name, peer in peers.items() if self.wants(name)}
        result, seconds, peer_seconds, again = self._race(ours, peers, check=check if compare else None, calls=calls)
        fastest = min(peer_seconds.values(), default=None)
        ratio, ratio_again = (fastest and time and fastest / time for time in (seconds, again))
        # Against some of the peers only, the target would be met too easily.
        target = NO_TARGET if self._only else target
        self._rows.append(Row(case, ratio, target, "x", seconds, peer_seconds, again, ratio_again))
        return result

    def time_over(self, case, ours, baselines, target=NO_TARGET, *, check):
        """kcore's time over the fastest baseline's. Those compute something else, so give `check(result)`."""
        result, seconds, baseline_seconds, again = self._race(ours, baselines)
        check(result)
        ratio, ratio_again = (time and time / min(baseline_seconds.values()) for time in (seconds, again))
        self._rows.append(Row(case, ratio, target, "", seconds, baseline_seconds, again, ratio_again))

    def scaling(self, case, runs, target):
        """`runs` maps numbers of threads to functions, which must agree bit for bit. The target is for two threads.

        The serial share is the fraction of one thread's time that, by Amdahl's law, explains the speed-up.
        """
        seconds = in_turns(runs, lambda first, other: assert_array_equal(other, first))
        for count in list(runs)[1:]:
            ratio = seconds[1] / seconds[count]
            label = f"{case}, on {count} threads (serial share {max(0, count / ratio - 1) / (count - 1):.0%})"
            own = target if count == 2 else NO_TARGET
            self._rows.append(Row(label, ratio, own, "x", seconds[count], {"one thread": seconds[1]}))

    def sweep(self, name, library, cases, target, *, check):
        """The worst speed-up over many cases, each a label, our function and the library's."""

        def checked():
            for label, ours, theirs in cases:
                check(ours(), theirs())
                yield label, ours, theirs

        self.worst_and_median(name, library, self.ratios(checked()), target)

    def ratios(self, cases, min_seconds=0):
        """Each case's speed-up, label and two times, worst first. Those that take both sides less are left out."""
        rows = []
        for label, ours, theirs in cases:
            seconds, peer_seconds = sprint(ours, theirs)
            if peer_seconds < 1.5 * seconds:  # a close call gets more turns, on both sides
                seconds, peer_seconds = map(min, zip((seconds, peer_seconds), sprint(ours, theirs, 0.05), strict=True))
            if max(seconds, peer_seconds) > min_seconds:
                rows.append((peer_seconds / seconds, label, seconds, peer_seconds))
                print(f"{rows[-1][0]:7.2f}x  {seconds * 1e6:10,.0f} us  {label}")
        return sorted(rows)

    def worst_and_median(self, name, library, rows, worst, median=NO_TARGET, *, listed=1):
        """Report the result of `ratios`."""
        for place, (ratio, label, seconds, peer_seconds) in enumerate(rows[:listed]):
            case, target = (f"{name}, worst", worst) if place == 0 else (f"{name}, next", NO_TARGET)
            self._rows.append(Row(f"{case}: {label}", ratio, target, "x", seconds, {library: peer_seconds}))
        case = f"{name}, median of {len(rows)}, with {sum(row[0] < 1 for row in rows)} slower"
        self.figure(case, statistics.median(row[0] for row in rows), median, unit="x")

    def memory(self, case, function, args, target=NO_TARGET):
        """(Peak resident size - that before `function(*args)`) / the result's bytes."""
        usage = peak_memory(function, *args)
        self.figure(case, usage.peak / usage.result, target)

    def figure(self, case, value, target=NO_TARGET, *, unit=""):
        """Any measured number: an accuracy, megabytes, a count of iterations."""
        self._rows.append(Row(case, value, target, f" {unit}".rstrip()))

    def _race(self, ours, peers, **options):
        # Asked for late, since pytest-benchmark warns of a fixture that goes unused.
        benchmark = self._request.getfixturevalue("benchmark")
        result, seconds, peer_seconds, again = race(benchmark, ours, peers, **options)
        benchmark.extra_info["peer_seconds"] = peer_seconds
        return result, seconds, peer_seconds, again
