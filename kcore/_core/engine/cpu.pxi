# What this processor runs, and what compiled the core.

cdef extern from "cpu.h":
    const char* COMPILER_NAME
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    unsigned flush_subnormals() nogil
    void restore_float_mode(unsigned) nogil

compiler = COMPILER_NAME.decode()
instruction_sets = ["baseline"]
if cpu_has_avx2():
    instruction_sets.append("avx2")
if cpu_has_avx512():
    instruction_sets.append("avx512")
