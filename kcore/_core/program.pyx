"""The interpreter: a plan's nodes as instructions over registers, each a tile of values."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from kcore._core.codes cimport Op, Term
from kcore._core.scheduler cimport Job, threads_for
from kcore._core.table cimport MAX_TILE, TILE_UNIT, Side, features_at_once

import numpy as np

from kcore._core.dispatch import loops as selected_loops

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64), INT64 = np.dtype(np.int64)
cdef Py_ssize_t CACHE_LINE = 64
cdef Py_ssize_t SHARED_PANEL_BYTES = 2 << 20


cdef const Loops* loops_for(object dtype) except NULL:
    return <const Loops*>PyCapsule_GetPointer(selected_loops[dtype.char].table, NULL)


cdef Matrix as_matrix(cnp.ndarray array) noexcept:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    return Matrix(array.data, array.strides[0] // size, array.strides[1] // size, size == 4)


def survey(cnp.ndarray values) -> tuple:
    """The largest magnitude in a contiguous array, inf if there is a NaN, and the smallest but zero."""
    cdef const Loops* loops = loops_for(values.dtype)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(values)
    cdef double largest, smallest
    with nogil:
        loops.survey(values.data, count, &largest, &smallest)
    return largest, smallest


cdef double cost_of_feature(Term term) noexcept:
    """Rough nanoseconds a pair, like all costs here: they only choose tile sizes and thread counts."""
    if term == Term.POWERED or term == Term.ELEMENTARY:
        return 2
    return 0.7 if term in (Term.GAUSSIAN, Term.ENTROPY, Term.COSINE_PRODUCT) else 0.1


cdef class Preparation(Job):
    """Packs the panels, or takes the norms, of one side of a leaf."""

    cdef const Loops* loops
    cdef const Reduction* reduction
    cdef const Side* side
    cdef Py_ssize_t n_points, step

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step
        self.loops.prepare(self.reduction, self.side, first, min(self.step, self.n_points - first))


cdef class Program:
    """`nodes`, each after its inputs, computed in `dtype`. `allowed_threads()` is the thread limit."""

    def __init__(self, list nodes, list outputs, Py_ssize_t n_rows, Py_ssize_t n_columns, dtype, allowed_threads):
        self.nodes, self.dtype, self.allowed_threads = nodes, dtype, allowed_threads
        self.n_rows, self.n_columns = n_rows, n_columns
        self.n_instructions, self.n_outputs = len(nodes), len(outputs)
        self.loops = loops_for(dtype)
        self.arrays = []
        self.code = <Instruction*>self.allocate(len(nodes) * sizeof(Instruction) + len(outputs) * sizeof(Py_ssize_t))
        self.outputs = <Py_ssize_t*>(self.code + self.n_instructions)
        memset(self.code, 0, self.n_instructions * sizeof(Instruction))
        self.assemble(outputs)
        if dtype.char == "g":
            self.cost_per_pair *= 30
        self.tile_size = self.choose_tile_size()

    def on(self, x, y, double least, double most) -> Program:
        """A copy for other dense rows, which all its leaves then read. Nobody has checked them, so it does.

        Its values count only if `saw_unusual` is still False after the run: no NaN, no magnitude above `most`, and
        none but 0 below `least`.
        """
        cdef Program copy = Program.__new__(Program)
        cdef Py_ssize_t n_bytes = <char*>(self.outputs + self.n_outputs) - <char*>self.code, index
        copy.nodes, copy.dtype, copy.allowed_threads, copy.arrays = self.nodes, self.dtype, self.allowed_threads, [self]
        copy.n_instructions, copy.n_outputs, copy.n_registers = self.n_instructions, self.n_outputs, self.n_registers
        copy.cost_per_pair, copy.cost_per_point = self.cost_per_pair, self.cost_per_point
        copy.n_rows, copy.n_columns, copy.loops = len(x), len(y), loops_for(self.dtype)
        copy.tile_size = copy.choose_tile_size()
        copy.prepared = max(copy.n_rows, copy.n_columns) <= copy.tile_size  # one tile shares nothing
        copy.code = <Instruction*>memcpy(copy.allocate(n_bytes), self.code, n_bytes)
        copy.outputs = self.outputs

        cdef const char* rows = <char*>copy.keep(x, self.dtype)
        cdef const char* columns = rows if y is x else <char*>copy.keep(y, self.dtype)
        for index in range(self.n_instructions):
            copy.code[index].reduction.x.values, copy.code[index].reduction.y.values = rows, columns
        copy.watch = Watch(rows, columns, (<cnp.ndarray>x).shape[1], least, most)
        if y is x:
            copy.watch.columns = NULL
        return copy

    cdef void inspect(self, const char* values, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef double largest, smallest = INFINITY
        values += first * self.watch.n_features * self.loops.real_size
        if self.watch.least > 0:
            self.loops.survey(values, count * self.watch.n_features, &largest, &smallest)
        else:  # a bound on the largest, for a sixth of the work
            largest = sqrt(self.loops.sum_squares(values, count * self.watch.n_features))
        if not (largest <= self.watch.most and smallest >= self.watch.least):
            self.saw_unusual = True

    cdef int assemble(self, list outputs) except -1:
        """Write the instructions. A register is reused once its value has been read for the last time."""
        cdef dict last_reader = {}, register = {}
        cdef list free = []
        cdef Instruction* instruction = self.code
        cdef Py_ssize_t index
        for node in self.nodes:
            for source in node.inputs:
                last_reader[source] = node
        for node in outputs:
            last_reader[node] = None

        for node in self.nodes:
            inputs = node.inputs
            if inputs:
                instruction.first, instruction.second = register[inputs[0]], register[inputs[len(inputs) - 1]]
            for source in inputs:
                if last_reader[source] is node:
                    free.append(register[source])
                    last_reader[source] = None
            if not free:
                free.append(self.n_registers)
                self.n_registers += 1
            instruction.result = register[node] = free.pop()

            if node.kind == "leaf":
                instruction.kind = LEAF
                self.describe_leaf(node, &instruction.reduction)
            elif node.kind == "operation":
                instruction.kind = OPERATION
                instruction.operation = Operation(<Op><int>node.op, node.a, node.b, NULL, 0)
                if node.constants is not None:
                    instruction.operation.constants = <double*>self.keep(node.constants, FLOAT64)
                    instruction.operation.n_constants = len(node.constants)
                self.cost_per_pair += 0.5 * (1 + instruction.operation.n_constants)
            else:
                instruction.kind = VALUES
                instruction.values = as_matrix(node.values)
                self.cost_per_pair += 1
            instruction += 1

        for index in range(self.n_outputs):
            self.outputs[index] = register[outputs[index]]
        return 0

    cdef int describe_leaf(self, object leaf, Reduction* reduction) except -1:
        cdef Side* side = &reduction.x
        cdef double entries
        reduction.term, reduction.parameter = <Term><int>leaf.term, leaf.parameter
        reduction.n_features = leaf.x.n_features
        if leaf.weights is not None:
            reduction.weights = self.keep(leaf.weights, self.dtype)
        for points in (leaf.x, leaf.y):
            values = points.cast(self.dtype)
            side.values = self.keep(values, self.dtype)
            if points.is_sparse:
                side.indptr = <int64_t*>self.keep(points.values.indptr, INT64)
                self.has_sparse_input = True
                side.indices = <int64_t*>self.keep(points.values.indices, INT64)
            side = &reduction.y
        entries = reduction.n_features if side.indptr == NULL else 1 + values.size / max(self.n_columns, 1)
        self.cost_per_pair += entries * cost_of_feature(reduction.term)
        self.cost_per_point += entries
        return 0

    cdef void* keep(self, object array, object dtype) except? NULL:
        """The address of an array's values, contiguous and in `dtype`, for as long as the program lives."""
        cdef cnp.ndarray kept = array
        if kept.dtype is not dtype or not cnp.PyArray_ISCARRAY_RO(kept):
            kept = np.array(array, dtype, order="C")
        self.arrays.append(kept)
        return kept.data

    cdef char* allocate(self, Py_ssize_t n_bytes) except NULL:
        """Aligned memory that NumPy owns, so that failing raises MemoryError and nothing can leak."""
        cdef cnp.npy_intp size = n_bytes + CACHE_LINE
        cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.arrays.append(array)
        return <char*>round_up(<Py_ssize_t>array.data, CACHE_LINE)

    cdef Py_ssize_t choose_tile_size(self) noexcept:
        """Wide data wants large tiles, to reuse what it loads. Threads, Ctrl-C and the cache want small."""
        cdef Py_ssize_t size = 4 * TILE_UNIT if self.cost_per_point >= 64 else 2 * TILE_UNIT
        cdef Py_ssize_t cache_bytes = 600_000, least_tiles = 32
        cdef Py_ssize_t shorter = min(self.n_rows, self.n_columns), longer = max(self.n_rows, self.n_columns)
        if self.has_sparse_input:  # each tile indexes its rows anew, which costs more than missing the cache
            size, cache_bytes, least_tiles = MAX_TILE, 5_000_000, 6
        elif shorter <= 8:  # a query's tiles are so thin that they must be long to be worth starting
            size = MAX_TILE
            if longer * (self.cost_per_point + shorter * self.cost_per_pair) < 1e5:  # too quick for threads
                least_tiles = 1
        while size > TILE_UNIT and (
            size * min(size, shorter) * self.cost_per_pair > 2e7
            or size * min(size, shorter) * self.n_registers * self.loops.real_size > cache_bytes
            or pieces(self.n_rows, size) * pieces(self.n_columns, size) < least_tiles
            or shorter <= TILE_UNIT and size * self.cost_per_point > 8000 and not self.has_sparse_input
        ):
            size //= 2
        return size

    cdef int threads(self, double nanoseconds) except -1:
        return threads_for(nanoseconds, self.allowed_threads)

    cdef int start_tiles(self, double share) except -1:
        """Get ready to run this share of all the tiles. Returns the number of threads to do it with."""
        cdef int n_threads = self.threads(
            share * self.n_rows * self.n_columns * (self.cost_per_pair + 1)
            + (self.n_rows + self.n_columns) * self.cost_per_point
        )
        cdef Py_ssize_t height = min(self.tile_size, round_up(self.n_rows, TILE_UNIT))
        cdef Py_ssize_t width = min(self.tile_size, round_up(self.n_columns, TILE_UNIT))
        if not self.prepared:
            self.prepare_leaves(n_threads)
        self.make_workspaces(n_threads, height * width, self.tile_scratch_bytes())
        return n_threads

    cdef int prepare_leaves(self, int n_threads) except -1:
        """Pack once the points that several tiles will read, as far as a memory budget goes."""
        cdef Py_ssize_t size = self.loops.real_size, index, widest = 0, budget, n_bytes, n_points, n_others
        cdef Reduction* reduction
        cdef Side* side
        cdef Preparation job
        cdef dict packed = {}
        for index in range(self.n_instructions):
            if self.code[index].reduction.x.indptr == NULL:
                widest = max(widest, self.code[index].reduction.n_features + 1)
        budget = max(SHARED_PANEL_BYTES, (self.n_rows + self.n_columns + 2 * TILE_UNIT) * widest * size)

        for index, leaf in enumerate(self.nodes):
            if self.code[index].kind != LEAF:
                continue
            reduction = &self.code[index].reduction
            expansion = leaf.expansion(self.dtype)
            if expansion is not None:
                reduction.distrust = expansion.distrust
                if expansion.center is not None:
                    reduction.center = self.keep(expansion.center, self.dtype)
            side, n_points, n_others = &reduction.x, self.n_rows, self.n_columns
            for points in (leaf.x, leaf.y):
                # Under `on`, the leaves' own points only stand in for the rows, which may be the same on both sides.
                owner = (<size_t>side.values, n_points) if self.watch.rows != NULL else points
                key = owner if expansion is None else (owner, leaf)
                n_bytes = round_up(n_points, TILE_UNIT) * size * (1 if points.is_sparse else reduction.n_features + 1)
                if points.is_sparse and reduction.term == Term.DOT:
                    pass  # it needs no norms
                elif key in packed:
                    job = packed[key]
                    side.panels, side.norms = job.side.panels, job.side.norms
                elif points.is_sparse or n_others > self.tile_size and n_bytes <= budget:
                    budget -= n_bytes
                    side.norms = self.allocate(n_bytes)
                    side.panels = <char*>side.norms + round_up(n_points, TILE_UNIT) * size
                    packed[key] = job = Preparation()
                    job.loops, job.reduction, job.side, job.n_points = self.loops, reduction, side, n_points
                    job.step = TILE_UNIT * (1 + 1000 // reduction.n_features)
                    job.run(pieces(n_points, job.step), n_threads)
                side, n_points, n_others = &reduction.y, self.n_columns, self.n_rows
        self.prepared = True
        return 0

    cdef Py_ssize_t tile_scratch_bytes(self) noexcept:
        cdef Py_ssize_t most = 0, index, column, entries, n_points
        cdef const Reduction* reduction
        for index in range(self.n_instructions):
            reduction = &self.code[index].reduction
            if reduction.y.indptr != NULL:
                for column from 0 <= column < self.n_columns by self.tile_size:
                    entries = reduction.y.indptr[min(column + self.tile_size, self.n_columns)]
                    entries -= reduction.y.indptr[column]
                    most = max(most, self.loops.sparse_scratch_bytes(reduction, entries))
            elif self.code[index].kind == LEAF:
                n_points = 0
                if reduction.x.panels == NULL:
                    n_points += round_up(min(self.tile_size, self.n_rows), self.loops.panel_width)
                if reduction.y.panels == NULL:
                    n_points += round_up(min(self.tile_size, self.n_columns), self.loops.panel_width)
                most = max(most, n_points * (features_at_once(reduction) + 1) * self.loops.real_size)
        return most

    cdef int start_pairs(self, int n_threads) except -1:
        cdef Py_ssize_t widest = 0, index
        for index in range(self.n_instructions):
            if self.code[index].reduction.x.indptr == NULL:
                widest = max(widest, self.code[index].reduction.n_features)
        return self.make_workspaces(n_threads, PAIR_BATCH, 2 * self.loops.panel_width * widest * self.loops.real_size)

    cdef int make_workspaces(self, int n_threads, Py_ssize_t capacity, Py_ssize_t scratch_bytes) except -1:
        """Give each thread its registers, of `capacity` values each, followed by its scratch."""
        self.register_bytes = capacity * self.loops.real_size
        self.workspace_bytes = self.n_registers * self.register_bytes + round_up(scratch_bytes, CACHE_LINE)
        self.workspace = np.empty(n_threads * self.workspace_bytes + CACHE_LINE, np.uint8)
        self.workspaces = <char*>round_up(<Py_ssize_t>self.workspace.data, CACHE_LINE)
        return 0

    cdef Tile tile_at(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t height = min(self.tile_size, self.n_rows - row)
        cdef Py_ssize_t width = min(self.tile_size, self.n_columns - column)
        return Tile(row, height, column, width, round_up(width, self.loops.panel_width))

    cdef char* register_at(self, int thread, Py_ssize_t index) noexcept nogil:
        return self.workspaces + thread * self.workspace_bytes + index * self.register_bytes

    cdef void* output(self, int thread, Py_ssize_t index) noexcept nogil:
        return self.register_at(thread, self.outputs[index])

    cdef Operands operands(
        self, int thread, const Instruction* instruction, Py_ssize_t n_rows, Py_ssize_t n_columns
    ) noexcept nogil:
        return Operands(
            self.register_at(thread, instruction.first), self.register_at(thread, instruction.second),
            n_rows, n_columns, self.register_at(thread, instruction.result), n_columns,
        )

    cdef void run_tile(self, int thread, const Tile* tile) noexcept nogil:
        cdef Lookahead nowhere = no_lookahead()
        self.run_first(self.n_instructions, thread, tile, &nowhere)

    cdef void run_first(self, Py_ssize_t count, int thread, const Tile* tile, Lookahead* ahead) noexcept nogil:
        """Run the first `count` instructions on a tile."""
        cdef const Instruction* instruction
        cdef Py_ssize_t index
        cdef Operands operands
        # Each point is inspected once, when it is about to be read anyway. These tiles exist in k(X) too.
        if self.watch.rows != NULL and tile.column == 0:
            self.inspect(self.watch.rows, tile.row, tile.n_rows)
        if self.watch.columns != NULL and tile.row == 0:
            self.inspect(self.watch.columns, tile.column, tile.n_columns)
        for index in range(count):
            instruction = self.code + index
            operands = self.operands(thread, instruction, tile.n_rows, tile.stride)
            if instruction.kind == LEAF:
                self.loops.reduce_tile(
                    &instruction.reduction, tile, self.register_at(thread, self.n_registers), operands.out, ahead
                )
            elif instruction.kind == OPERATION:
                self.loops.map(&instruction.operation, &operands, ahead)
            else:
                self.loops.read_tile(&instruction.values, tile, operands.out)

    cdef void run_pairs(
        self, int thread, const int64_t* rows, const int64_t* columns, Py_ssize_t count, Py_ssize_t known,
        const void* known_values,
    ) noexcept nogil:
        """Run up to PAIR_BATCH pairs. The caller may have the values of one instruction, `known`, already."""
        cdef const Instruction* instruction
        cdef Py_ssize_t index, pair, size = self.loops.real_size, padded = round_up(count, self.loops.panel_width)
        cdef char* result
        cdef Tile cell
        cdef Operands operands
        cdef Lookahead nowhere = no_lookahead()
        for index in range(self.n_instructions):
            instruction = self.code + index
            result = self.register_at(thread, instruction.result)
            if instruction.kind == OPERATION:
                operands = self.operands(thread, instruction, 1, padded)
                self.loops.map(&instruction.operation, &operands, &nowhere)
                continue
            if index == known:
                memcpy(result, known_values, count * size)
            elif instruction.kind == LEAF:
                self.loops.reduce_pairs(
                    &instruction.reduction, rows, columns, count, self.register_at(thread, self.n_registers), result
                )
            else:
                for pair in range(count):
                    cell = Tile(rows[pair], 1, columns[pair], 1, 1)
                    self.loops.read_tile(&instruction.values, &cell, result + pair * size)
            memset(result + count * size, 0, (padded - count) * size)
