"""Programs and pickles from earlier releases keep working."""

import inspect
import io
import pickle
import pkgutil

import pytest
from numpy.testing import assert_allclose

import kcore
from tests.frozen import snapshot

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SIGNATURES, PICKLES = snapshot.load()


def test_old_calls_still_bind():
    current = snapshot.public_signatures()
    assert current.keys() == SIGNATURES.keys(), "run `python -m tests.frozen.snapshot` after adding a name"
    for name, old in SIGNATURES.items():
        positional = [parameter for parameter in old if "POSITIONAL" in parameter[1]]
        assert current[name][: len(positional)] == positional, name
        assert all(parameter in current[name] for parameter in old), name
        assert all(parameter[2] is not None for parameter in current[name] if parameter not in old), name


def test_old_pickles_give_the_same_results():
    current = snapshot.stored_objects()
    assert current.keys() == PICKLES.keys(), "run `python -m tests.frozen.snapshot` after adding a case"
    for name, (stored, result) in PICKLES.items():
        ask = current[name][1]
        assert_allclose(ask(pickle.loads(stored)), result, rtol=1e-10, atol=1e-11, err_msg=name)


def names_in(pickles):
    """The classes and functions that loading these looks up."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    for stored in pickles:
        Recorder(io.BytesIO(stored)).load()
    return names


def test_every_public_class_has_a_pickle():
    classes = {name for name, value in snapshot.public_names().items() if inspect.isclass(value)} - {"kcore.Kernel"}
    missing = classes - names_in(stored for stored, _ in PICKLES.values())
    assert not missing, "add these to snapshot.stored_objects, and run `python -m tests.frozen.snapshot`"


def test_new_pickles_name_nothing_private():
    names = names_in(pickle.dumps(value) for value, _ in snapshot.stored_objects().values())
    assert {name for name in names if name.startswith("kcore")} <= snapshot.public_names().keys()


def test_every_public_module_is_in_the_snapshot():
    public = {f"kcore.{each.name}" for each in pkgutil.iter_modules(kcore.__path__) if not each.name.startswith("_")}
    # The classes in kcore.kernels are public only by their names in kcore.
    assert public - {"kcore.kernels"} == {module.__name__ for module in snapshot.MODULES} - {"kcore"}
