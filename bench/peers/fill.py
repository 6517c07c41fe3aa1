"""The floor under any dense result: touching each page of a new array once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.harness.machine import usable_cores


def fill_new_array(shape):
    def on_all_cores():
        out = np.empty(shape)
        with ThreadPoolExecutor(usable_cores()) as pool:
            for part in np.array_split(out, usable_cores()):
                pool.submit(part.fill, 1.0)
        return out

    return {"fill on all cores": on_all_cores, "np.full": lambda: np.full(shape, 1.0)}
