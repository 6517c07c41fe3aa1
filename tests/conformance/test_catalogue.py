"""No kernel escapes the conformance suite."""

import inspect

import kcore as kc
from tests.support.cases import ALL


def test_every_public_kernel_has_a_case():
    public = [getattr(kc, name) for name in kc.__all__]
    kernels = {
        cls for cls in public if inspect.isclass(cls) and issubclass(cls, kc.Kernel) and not inspect.isabstract(cls)
    }
    assert kc.RBF in kernels
    missing = kernels - {kc.Kernel} - {type(case.kernel(3)) for case in ALL}
    assert not missing, f"add cases to tests/support/cases/ for {sorted(cls.__name__ for cls in missing)}"


def test_case_names_are_unique():
    assert len({case.name for case in ALL}) == len(ALL)
