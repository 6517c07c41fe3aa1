"""Promise 6, in a container: limits are read from a made-up cgroup tree."""

import pytest

from kcore._machine import cpu_quota, memory_limit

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
        (V1, v1_quota("pod/app", 100_000, 50_000), 2),
        (V1, v1_quota("pod/app", -1), None),
        (V1, v1_quota("pod/app", 800_000) | v1_quota("pod", 300_000), 3),
        (V1, v1_quota(".", 200_000), 2),  # Docker mounts the container's own group as the root
        (V1, {}, None),
        (None, {}, None),
    ],
)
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
def test_memory_limit(cgroup, membership, files, expected):
    assert memory_limit(*cgroup(membership, files)) == expected
