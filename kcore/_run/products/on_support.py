"""The product that evaluates only the pairs in a compact kernel's support."""

import numpy as np

from kcore._core.sparse import RowSink
from kcore._graph import ops
from kcore._prepare.support import Support
from kcore._run import driver, search
from kcore._run.plan import Plan
from kcore._run.products.all_tiles import ProductSink, has_overflowed
from kcore._run.products.demand import Demand
from kcore._threads import get_num_threads


class OnSupport:
    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        self.plan, self.support = plan, support
        #: By precision: the number of threads that they were built for, and the searches.
        self._searches: dict[int, tuple[int, list[RowSink]]] = {}

    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        plan, support = self.plan, self.support
        if support is None or 0 in plan.shape or (plan.window and not support.is_thin(plan.shape)):
            return None
        sink, sinks = ProductSink(factor, plan.shape[0]), list[RowSink]()
        if plan.window:
            driver.run(plan, sink, support)
            return sink.product

        def attempt(level: int) -> bool:
            nonlocal sinks
            # Sinks leave the cache while they run, so another thread makes its own, and interrupted ones are dropped.
            n_threads, sinks = self._searches.pop(level, (0, []))
            if n_threads != get_num_threads():
                n_threads, sinks = get_num_threads(), _searches(plan, support, level)
            sink.product[:] = 0
            for each in sinks:
                each.multiply(factor, sink.product)
            self._searches[level] = n_threads, sinks
            return not has_overflowed(factor, sink.product)

        driver.retry_wider(plan, attempt, search.membership_precision(support))
        return sink.product if sinks else None


def _searches(plan: Plan, support: Support, level: int) -> list[RowSink]:
    """Sinks whose products add up to the matrix's; none if visiting every pair is quicker.

    One search of several regions would list all their pairs, except where the regions have one feature each. So each
    wider region has a search of its own, in which the pairs of the regions before it count as 0.
    """
    wide = [Support((region,)) for region in support.regions if region.vectors.n_features > 1]
    lines = tuple(region for region in support.regions if region.vectors.n_features == 1)
    parts = [*wide, Support(lines)] if wide and lines else wide or [support]
    if not support.is_searchable or (len(parts) > 1 and not plan.is_whole):
        return []
    sinks, (rest,) = [], plan.outputs
    for part in parts:
        own = rest
        if part is not parts[-1]:
            inside = part.regions[0].indicator()
            own, rest = ops.multiply(rest, inside), ops.multiply(rest, ops.affine(inside, -1, 1))
        masked = plan if own is plan.outputs[0] else plan.of([own])
        program = masked.program(max(level, masked.precision, search.membership_precision(part)))
        sink = search.search(masked, program, part, 0, search.PATIENCE / len(parts))
        if sink is None:
            return []
        sinks.append(sink)
    return sinks
