from types import ModuleType

compiler: str
instruction_sets: list[str]
selected_loops: dict[str, ModuleType]
max_degree: int
max_lanes: int
max_sorted: int
min_pivot: float
