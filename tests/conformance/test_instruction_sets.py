"""Choosing the instruction set, and reporting it."""

import pytest

import kcore as kc
from kcore._core import dispatch
from tests.support.forked import run_forked

SETS = ["baseline", "avx2", "avx512"]
PRINT_CURRENT = "from kcore._core import dispatch; print(dispatch.current())"


def test_the_best_set_is_chosen_at_import(monkeypatch):
    monkeypatch.delenv("KCORE_SIMD", raising=False)
    assert "baseline" in dispatch.available()
    assert run_forked(PRINT_CURRENT) == max(dispatch.available(), key=SETS.index)


@pytest.mark.parametrize("name", [*SETS, "mmx"])
def test_the_environment_selects_a_set_or_is_refused(name):
    if name in dispatch.available():
        assert run_forked(PRINT_CURRENT, KCORE_SIMD=name) == name
    else:
        code = """
            try:
                import kcore
            except ImportError as error:
                print(error)
        """
        assert "KCORE_SIMD" in run_forked(code, KCORE_SIMD=name)


@pytest.mark.usefixtures("openmp")
def test_show_config_names_the_set_the_threads_and_the_compiler(instruction_set, capsys):
    with kc.threads(37):
        kc.show_config()
    text = capsys.readouterr().out.lower()
    assert dispatch.current() == instruction_set
    assert instruction_set in text
    assert "37" in text
    assert "compiler" in text
