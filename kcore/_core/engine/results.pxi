# New arrays for results, on the pages of the last one that was freed.
#
# The system clears each new page as it is first written, which takes about as long as computing a simple kernel on it.
# So one freed result is kept for the next of its size, marked so that the system may take it back whenever it likes.

cdef extern from "pages.h" nogil:
    bint offer_pages(void*, size_t)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct Allocator "PyDataMemAllocator":
        void* ctx
        void* (*malloc)(void*, size_t) noexcept
        void (*free)(void*, void*, size_t) noexcept

    ctypedef struct Handler "PyDataMem_Handler":
        Allocator allocator

    void* PyDataMem_DefaultHandler
    object get_handler "PyDataMem_GetHandler"()
    object set_handler "PyDataMem_SetHandler"(object)


# The C library recycles smaller blocks itself, and a larger one would weigh on the process's apparent size.
cdef size_t LEAST = 32_000_000, MOST = 256_000_000

cdef object default_handler = <object>PyDataMem_DefaultHandler
cdef Handler handler = (<Handler*>PyCapsule_GetPointer(default_handler, "mem_handler"))[0]
cdef Allocator usual = handler.allocator
# NumPy allocates and frees arrays with the GIL held, which guards these.
cdef void* spare = NULL
cdef size_t spare_size = 0


def has_spare() -> bool:
    return spare != NULL


cpdef void forget_spare() noexcept:
    global spare
    if spare != NULL:
        usual.free(usual.ctx, spare, spare_size)
        spare = NULL


cdef void* take_block(void* context, size_t size) noexcept:
    global spare
    cdef void* block = spare
    if block == NULL or size != spare_size:
        if size >= LEAST:  # the two together would raise the peak
            forget_spare()
        return usual.malloc(context, size)
    spare = NULL
    return block


cdef void give_back(void* context, void* block, size_t size) noexcept:
    global spare, spare_size
    if LEAST <= size <= MOST and offer_pages(block, size):
        forget_spare()
        spare, spare_size = block, size
    else:
        usual.free(context, block, size)


handler.allocator.malloc, handler.allocator.free = take_block, give_back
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
