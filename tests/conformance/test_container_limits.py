"""Promise 6, in a container: limits are read from a made-up cgroup tree."""

import os

import numpy as np
import pytest

import kcore as kc
from kcore import _machine, _system
from kcore._core import scheduler
from kcore._system import cpu_quota, memory_limit
from tests.support.platforms import needs_cgroups
from tests.support.sinks import SINKS, run_on_enough_for_threads

V2 = "0::/pod/app\n"
V1 = "7:memory:/pod/app\n5:cpuset:/elsewhere\n4:cpu,cpuacct:/pod/app\n1:name=systemd:/\n"


@pytest.fixture
def cgroup(tmp_path):
    def build(membership, files):
        root = tmp_path / "cgroup"
        (root / "cpu,cpuacct").mkdir(parents=True)
        (root / "cpu").symlink_to("cpu,cpuacct")  # as version 1 is mounted
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        if membership is not None:
            (tmp_path / "membership").write_text(membership)
        return root, tmp_path / "membership"

    return build


def v1_quota(group, quota, period=100_000):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": period}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        (V2, {"pod/app/cpu.max": "150000 50000"}, 3),
        (V2, {"pod/app/cpu.max": "10000 100000"}, 1),
        (V2, {"pod/app/cpu.max": "max 100000"}, None),
        (V2, {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "400000 100000"}, 4),
        (V2, {"pod/app/cpu.max": "800000 100000", "cpu.max": "300000 100000"}, 3),
        (V2, {"pod/app/cpu.max": "200000 100000", "pod/cpu.max": "400000 100000"}, 2),
        (V2, {"pod/other/cpu.max": "200000 100000"}, None),
        ("0::/my app:1/web\n", {"my app:1/web/cpu.max": "200000 100000"}, 2),
        (V1, v1_quota("pod/app", 100_000, 50_000), 2),
        (V1, v1_quota("pod/app", -1), None),
        (V1, v1_quota("pod/app", 800_000) | v1_quota("pod", 300_000), 3),
        (V1, v1_quota(".", 200_000), 2),  # Docker mounts the container's own group as the root
        (V1, {}, None),
        (None, {}, None),
    ],
)
@needs_cgroups
def test_cpu_quota(cgroup, membership, files, expected):
    assert cpu_quota(*cgroup(membership, files)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"memory.max": 2**33}, 2**33),
        (V2, {"pod/app/memory.max": "max"}, None),
        (V2, {"pod/app/memory.max": "max", "pod/memory.max": 2**30}, 2**30),
        (V2, {"pod/app/memory.max": 2**31, "memory.max": 2**30}, 2**30),
        (V2, {"pod/app/memory.max": 2**29, "pod/memory.max": 2**30}, 2**29),
        (V2, {"pod/other/memory.max": 2**30}, None),
        ("0::/my app\n", {"my app/memory.max": 2**30}, 2**30),
        ("7:memory:/a\tb \n", {"memory/a\tb /memory.limit_in_bytes": 2**30}, 2**30),
        (V1, {"memory/pod/app/memory.limit_in_bytes": 2**30}, 2**30),
        (
            V1,
            {"memory/pod/app/memory.limit_in_bytes": 2**63 - 4096, "memory/memory.limit_in_bytes": 2**30},
            2**30,
        ),
        (V1, {}, None),
        (None, {}, None),
    ],
)
@needs_cgroups
def test_memory_limit(cgroup, membership, files, expected):
    assert memory_limit(*cgroup(membership, files)) == expected


@pytest.fixture
def container(cgroup, monkeypatch):
    """Two processors' worth of a machine with 64, and 50 MB."""
    root, membership = cgroup("0::/\n", {"cpu.max": "200000 100000", "memory.max": 50_000_000})
    monkeypatch.setattr(_system, "CGROUP_ROOT", root)
    monkeypatch.setattr(_system, "CGROUP_MEMBERSHIP", membership)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)), raising=False)
    monkeypatch.setattr(scheduler, "openmp_limit", lambda: 64)
    remembered = _machine._container_processors, _machine.usable_memory
    for function in remembered:
        function.cache_clear()
    yield
    for function in remembered:
        function.cache_clear()


@pytest.mark.usefixtures("openmp")
@pytest.mark.usefixtures("container")
@pytest.mark.parametrize("sink", SINKS)
def test_each_sink_takes_the_threads_of_the_quota(sink):
    assert run_on_enough_for_threads(sink)[1] == 2


@pytest.mark.usefixtures("container")
def test_a_result_must_fit_in_the_container():
    X = np.zeros((2000, 1))
    assert kc.RBF(1)(X).nbytes == 32_000_000
    with pytest.raises(MemoryError, match="takes 64 MB, and this process has 50 MB"):
        kc.RBF(1)(X, eval_gradient=True)  # the matrix and its derivative would each fit alone
