compiler: str
instruction_sets: list[str]
