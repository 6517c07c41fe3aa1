"""What every later release must keep: public signatures, and pickles with their results.

`python -m tests.frozen.snapshot` adds what is new to the files here. It never changes an entry.
"""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np

import kcore
import kcore.dask
import kcore.plot
import kcore.sklearn
from tests.support.cases import ALL

FOLDER = Path(__file__).parent
X = np.random.default_rng(0).normal(size=(12, 3))


def parameters_of(function):
    return [
        [parameter.name, parameter.kind.name, None if parameter.default is parameter.empty else repr(parameter.default)]
        for parameter in inspect.signature(function).parameters.values()
    ]


def public_signatures():
    """Each public name, with its parameters if it is called."""
    found = {}
    for module in (kcore, kcore.pairwise, kcore.sklearn, kcore.dask, kcore.plot):
        for name in module.__all__:
            value = getattr(module, name)
            is_called = inspect.isfunction(value) or (inspect.isclass(value) and value is not kcore.Definiteness)
            found[f"{module.__name__}.{name}"] = parameters_of(value) if is_called else []
    for name, value in inspect.getmembers(kcore.Kernel):
        if name == "__call__" or not name.startswith("_"):
            found[f"kcore.Kernel.{name}"] = parameters_of(value) if inspect.isfunction(value) else []
    return found


def stored_objects():
    """name -> (an object, what to ask of it)"""
    k = kcore.RBF(0.5) + kcore.White(0.1)
    objects = {case.name: (case.kernel(3), lambda k, case=case: k(case.data(5, 3))) for case in ALL if case.portable}
    return objects | {
        "GramTransformer": (kcore.sklearn.GramTransformer(k, center=True).fit(X), lambda step: step.transform(X + 1)),
        "KernelRidge": (kcore.sklearn.KernelRidge(k, 0.1).fit(X, X[:, 0]), lambda model: model.predict(X + 1)),
        "KernelPCA": (kcore.sklearn.KernelPCA(k, n_components=2).fit(X), lambda model: model.transform(X + 1)),
        "Nystrom": (kcore.nystrom(k, X, rank=5), lambda low: low.transform(X + 1)),
    }


def load():
    signatures, pickles = FOLDER / "signatures.json", FOLDER / "objects.pickle"
    if not signatures.exists():
        return {}, {}
    return json.loads(signatures.read_text()), pickle.loads(pickles.read_bytes())


if __name__ == "__main__":
    signatures, pickles = load()
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in (public_signatures() | signatures).items())
    (FOLDER / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    new = {name: (pickle.dumps(value, 5), ask(value).tolist()) for name, (value, ask) in stored_objects().items()}
    (FOLDER / "objects.pickle").write_bytes(pickle.dumps(new | pickles, 5))
