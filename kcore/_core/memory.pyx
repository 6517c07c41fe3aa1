"""Allocates the arrays for results, reusing the pages of the last one that was freed.

The system clears each new page as it is first written, which takes about as long as computing a simple kernel on it.
So one freed result is kept for the next result of the same size. It is marked so that the system may reclaim it.

A result starts on a cache line, or on a huge page if it is large. The word before it holds its offset from the start
of the memory that NumPy's own allocator gave.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.string cimport memset

import numpy as np

cnp.import_array()

cdef extern from "system.h" nogil:
    bint offer_pages(void*, size_t)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct Allocator "PyDataMemAllocator":
        void* ctx
        void* (*malloc)(void*, size_t) noexcept
        void* (*calloc)(void*, size_t, size_t) noexcept
        void* (*realloc)(void*, void*, size_t) noexcept
        void (*free)(void*, void*, size_t) noexcept

    ctypedef struct Handler "PyDataMem_Handler":
        Allocator allocator

    void* PyDataMem_DefaultHandler
    object get_handler "PyDataMem_GetHandler"()
    object set_handler "PyDataMem_SetHandler"(object)

FLOAT64, INT32, INT64, INTP = np.dtype(np.float64), np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.intp)

# The sizes that are kept. The C library recycles smaller blocks itself, and a larger one would inflate the process's
# apparent size.
cdef size_t MIN_RECYCLED = 32_000_000, MAX_RECYCLED = 256_000_000
cdef size_t HUGE_PAGE = 2 << 20

cdef object default_handler = <object>PyDataMem_DefaultHandler
cdef Handler handler = (<Handler*>PyCapsule_GetPointer(default_handler, "mem_handler"))[0]
cdef Allocator usual = handler.allocator
# NumPy allocates and frees arrays with the GIL held, which guards these.
cdef void* spare = NULL
cdef size_t spare_size = 0


cdef cnp.ndarray checked(cnp.ndarray array, object dtype):
    """The array itself, once it is known that a pointer can read it. A typed memoryview would slow the build."""
    if array.dtype != dtype or not cnp.PyArray_IS_C_CONTIGUOUS(array):
        raise ValueError(f"the core needs a contiguous array of {dtype}")
    return array


cdef cnp.ndarray rooms_for(int n_threads, Py_ssize_t n_bytes):
    """A row of bytes for each thread. It starts on a cache line, well away from all that other threads use."""
    cdef Py_ssize_t gap = THREAD_GAP if n_threads > 1 else 0, stride = round_up(n_bytes, CACHE_LINE) + gap
    cdef cnp.ndarray memory = np.empty(gap + n_threads * stride + CACHE_LINE, np.uint8)
    cdef Py_ssize_t start = aligned(memory) - memory.data + gap
    return memory[start : start + n_threads * stride].reshape(n_threads, stride)[:, :n_bytes]


cdef inline size_t* offset_word(void* block) noexcept:
    return <size_t*>block - 1


cdef void* new_block(size_t size) noexcept:
    cdef size_t alignment = HUGE_PAGE if size >= MIN_RECYCLED else <size_t>CACHE_LINE
    cdef char* memory = <char*>usual.malloc(usual.ctx, size + alignment)
    cdef size_t offset = alignment - <size_t>memory % alignment
    if memory == NULL:
        return NULL
    offset_word(memory + offset)[0] = offset
    return memory + offset


cdef void* cleared_block(void* context, size_t count, size_t item_size) noexcept:
    cdef void* block = new_block(count * item_size)
    return NULL if block == NULL else memset(block, 0, count * item_size)


cdef void* resized_block(void* context, void* block, size_t size) noexcept:
    cdef size_t offset = offset_word(block)[0]
    cdef char* memory = <char*>usual.realloc(context, <char*>block - offset, size + offset)
    return NULL if memory == NULL else memory + offset


cdef void free_block(void* block, size_t size) noexcept:
    cdef size_t offset = offset_word(block)[0]
    usual.free(usual.ctx, <char*>block - offset, size + offset)


def has_spare() -> bool:
    return spare != NULL


cpdef void forget_spare() noexcept:
    global spare
    if spare != NULL:
        free_block(spare, spare_size)
        spare = NULL


cdef void* take_block(void* context, size_t size) noexcept:
    global spare
    cdef void* block = spare
    if block == NULL or size != spare_size:
        if size >= MIN_RECYCLED:  # holding both the spare and the new block would raise the peak memory
            forget_spare()
        return new_block(size)
    spare = NULL
    return block


cdef void give_back(void* context, void* block, size_t size) noexcept:
    global spare, spare_size
    if MIN_RECYCLED <= size <= MAX_RECYCLED and offer_pages(block, size):
        forget_spare()
        spare, spare_size = block, size
    else:
        free_block(block, size)


handler.allocator.malloc, handler.allocator.free = take_block, give_back
handler.allocator.calloc, handler.allocator.realloc = cleared_block, resized_block
cdef object recycling_handler = PyCapsule_New(&handler, "mem_handler", NULL)


def recycled_empty(shape, dtype):
    """As `numpy.empty`. A program that has set an allocator of its own keeps it."""
    if get_handler() is not default_handler:
        return np.empty(shape, dtype)
    set_handler(recycling_handler)
    try:
        return np.empty(shape, dtype)
    finally:
        set_handler(default_handler)
