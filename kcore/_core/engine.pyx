"""The interpreter, which runs a graph's steps over registers that each hold a tile, and the loop over tiles."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from codes cimport Fold, Op
from kcore._core.checks cimport has_room_for_row
from kcore._core.cpu cimport loops_for, module_for
from kcore._core.memory cimport CACHE_LINE, FLOAT64, INT32, INT64, THREAD_GAP, aligned, as_matrix, round_up
from kcore._core.range_guard cimport EXTENDED_IS_WIDER, Guard, runs_again, start_guard, stays_the_same
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport (
    FEW_ROWS, MAX_TILE, SLOT_BYTES, TILE_UNIT, Bytecode, DenseRows, Destination, InnerLoop, Loops, Operands,
    Operation, PackedPoints, Reduction, Step, Tile, UfuncLoop, features_at_once, has_sparse_rows,
)

import numpy as np

from kcore._system import lacks_long_double

cnp.import_array()

cdef Py_ssize_t MIN_PANEL_BUDGET = 2 << 20
cdef Py_ssize_t WIDE_PAIRS = 64  # from this many features on, packing a list of pairs takes longer than summing them


def nominal(coefficient):
    return coefficient.value


cpdef bint needs_index(x, y) except -1:
    """Whether tiles must index the features of these Points. One sparse row is made dense, unless it is too wide."""
    if not (x.is_sparse and y.is_sparse):
        return False
    is_query = x.stored.shape[0] == 1 or y.stored.shape[0] == 1
    return not (is_query and has_room_for_row(x.n_features, len(x.stored.data) + len(y.stored.data)))


@cython.final
cdef class Preparation(Job):
    """Packs the panels, or takes the norms, of one side of a leaf."""

    cdef const Loops* loops
    cdef const Reduction* reduction
    cdef const PackedPoints* side
    cdef Py_ssize_t n_points, step

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step
        self.loops.prepare(self.reduction, self.side, first, min(self.step, self.n_points - first))


@cython.final
cdef class Program:
    """A graph's instructions in one dtype. It holds no data or nodes, and never changes; `bind` gives a copy to run.

    `steps` lists each node with the positions of its inputs. `allowed_threads()` returns the thread limit.
    """

    def __init__(self, list steps, list outputs, dtype, allowed_threads):
        cdef Py_ssize_t index
        cdef list last_reader = [-1] * len(steps), free = []
        cdef Instruction* instruction
        self.dtype, self.allowed_threads, self.arrays = dtype, allowed_threads, []
        self.n_instructions, self.n_outputs = len(steps), len(outputs)
        self.code = <Instruction*>self.allocate(len(steps) * sizeof(Instruction))
        self.outputs = <Py_ssize_t*>self.allocate(len(outputs) * sizeof(Py_ssize_t))
        memset(self.code, 0, len(steps) * sizeof(Instruction))
        for index, (node, inputs) in enumerate(steps):
            for source in inputs:
                last_reader[source] = index
        for source in outputs:
            last_reader[source] = -1

        # A register is reused once its value has been read for the last time.
        for index, (node, inputs) in enumerate(steps):
            instruction = self.code + index
            if inputs:
                instruction.first = self.code[<Py_ssize_t>inputs[0]].result
                instruction.second = self.code[<Py_ssize_t>inputs[len(inputs) - 1]].result
            for source in inputs:
                if last_reader[source] == index:
                    free.append(self.code[<Py_ssize_t>source].result)
                    last_reader[source] = -1
            if not free:
                free.append(self.n_registers)
                self.n_registers += 1
            instruction.result = free.pop()
            self.describe(node, instruction)
            self.fill_numbers(instruction, node, inputs, nominal)
        for index in range(self.n_outputs):
            self.outputs[index] = self.code[<Py_ssize_t>outputs[index]].result
        self.is_guarded = not EXTENDED_IS_WIDER and dtype.char == "g"
        self.n_registers += self.is_guarded * self.n_outputs  # for the guard's copies
        self.keeps_small_values = any([getattr(node, "keeps_small_values", False) for node, _ in steps])

    cdef int describe(self, object node, Instruction* instruction) except -1:
        if node.kind == "operation":
            instruction.kind = OPERATION
            n_constants = 3 if node.ufunc is not None else 0 if node.constants is None else len(node.constants.value)
            self.cost_per_pair += 1.5 if <int>node.op == Op.PIECEWISE else 0.5 * (1 + n_constants)
        elif node.kind == "leaf":
            term, terms = node.term, module_for(self.dtype).terms
            if term.name not in terms:
                raise ValueError(f"the core has no term {term.name}; add it to the table of terms, and rebuild")
            instruction.kind, instruction.cost = LEAF, term.cost
            instruction.reduction.term, instruction.reduction.parameter = terms[term.name], node.parameter
            instruction.reduction.has_own_loop = term.reduction == "own loop"
            instruction.thin_from = 0 if node.is_always_packed else term.thin_from
            instruction.very_wide, instruction.sums_in_runs = term.very_wide, term.sums_in_runs
            instruction.is_bounded = term.is_bounded and not node.takes_nan
        else:
            instruction.kind = VALUES
            self.cost_per_pair += 1
        return 0

    cdef int fill_numbers(self, Instruction* instruction, object node, tuple inputs, object value_of) except -1:
        if instruction.kind == OPERATION:
            instruction.operation = self.operation_of(node, value_of)
        elif instruction.kind == LEAF and node.bytecode is not None:
            self.describe_bytecode(node.bytecode, inputs, instruction, value_of)
        elif instruction.kind == LEAF and node.per_feature is not None:
            instruction.reduction.weights = self.keep(value_of(node.per_feature), self.dtype)
        return 0

    cdef Operation operation_of(self, object node, object value_of) except *:
        if not 0 <= <int>node.op <= Op.UFUNC:
            raise ValueError(f"the core has no operation {node.op}")
        cdef Operation operation = Operation(<Op><int>node.op, value_of(node.a), value_of(node.b), NULL, 0)
        cdef cnp.ufunc ufunc
        cdef UfuncLoop* loop
        cdef Py_ssize_t index
        if node.constants is not None:
            operation.constants = <double*>self.keep(value_of(node.constants), FLOAT64)
            operation.n_constants = len(node.constants.value)
        elif node.ufunc is not None:
            ufunc, loop = node.ufunc, <UfuncLoop*>self.allocate(sizeof(UfuncLoop))
            index = node.ufunc.types.index("d" * ufunc.nin + "->d")
            loop.function, loop.n_inputs = <InnerLoop><void*>ufunc.functions[index], ufunc.nin
            loop.data = NULL if ufunc.data == NULL else ufunc.data[index]
            operation.constants = <double*>loop
        return operation

    cdef int describe_bytecode(self, object code, tuple inputs, Instruction* instruction, object value_of) except -1:
        cdef Step* steps = <Step*>self.allocate(len(code.steps) * sizeof(Step))
        cdef Py_ssize_t i, d = code.n_features
        if self.dtype.itemsize < 8:
            raise ValueError("an interpreted term needs float64 or a wider type")
        for i, (kind, s, t, operation) in enumerate(code.steps):
            steps[i].code = module_for(self.dtype).steps[kind]
            steps[i].s = s if kind[1] == "SLOT" else s * d
            steps[i].t = t if kind[2] == "SLOT" else t * d
            if kind[1] == "INPUT":
                steps[i].s = self.code[<Py_ssize_t>inputs[s]].result - instruction.result
            if operation is not None:
                steps[i].operation = self.operation_of(operation, value_of)
        instruction.cost = code.cost
        instruction.reduction.weights = self.keep(np.append(code.table(value_of), np.ones(TILE_UNIT)), self.dtype)
        instruction.reduction.bytecode = Bytecode(
            steps, len(code.steps), code.n_slots, d, <Fold><int>code.fold, 0,
            (code.n_slots + 1) * SLOT_BYTES + d * CACHE_LINE,
        )
        return 0

    cdef Program copy(self, Py_ssize_t n_rows, Py_ssize_t n_columns, bint symmetric):
        cdef Program copy = Program.__new__(Program)
        cdef Py_ssize_t n_bytes = self.n_instructions * sizeof(Instruction)
        copy.dtype, copy.allowed_threads, copy.arrays = self.dtype, self.allowed_threads, [self]
        copy.n_instructions, copy.n_outputs, copy.n_registers = self.n_instructions, self.n_outputs, self.n_registers
        copy.n_rows, copy.n_columns, copy.symmetric, copy.is_guarded = n_rows, n_columns, symmetric, self.is_guarded
        copy.keeps_small_values = self.keeps_small_values
        copy.code = <Instruction*>memcpy(copy.allocate(n_bytes), self.code, n_bytes)
        copy.outputs, copy.cost_per_pair, copy.loops = self.outputs, self.cost_per_pair, loops_for(self.dtype)
        return copy

    def bind(self, list steps, list operands, shape, bint symmetric=False, expansion=None, variable=(), value_of=None):
        """A copy that is bound to data, and can run.

        Each step's operand is a leaf's two Points, a block's matrix of values, or None. `expansion(leaf, dtype)` says
        how to compute a leaf from dot products, if at all. The `variable` steps get their numbers from `value_of`.
        """
        cdef Program copy = self.copy(shape[0], shape[1], symmetric)
        cdef Py_ssize_t index
        for index in variable:
            copy.fill_numbers(copy.code + index, steps[index][0], steps[index][1], value_of)
        copy.steps, copy.points, copy.expansion = steps, operands, expansion
        for index in range(self.n_instructions):
            if copy.code[index].kind == LEAF:
                copy.bind_leaf(copy.code + index, steps[index][0], operands[index][0], operands[index][1])
            elif copy.code[index].kind == VALUES:
                copy.code[index].values = as_matrix(operands[index])
        copy.choose_tile_size()
        return copy

    cdef int bind_leaf(self, Instruction* instruction, object leaf, object x, object y) except -1:
        cdef Reduction* reduction = &instruction.reduction
        cdef bint is_sparse = x.is_sparse or y.is_sparse
        cdef double entries = x.n_features
        reduction.n_features = x.n_features
        if leaf.numbers is None and leaf.term.weights and leaf.vectors.is_sparse:
            if not is_sparse:  # a dense side's rows with each other
                reduction.weights = self.keep(np.ones(x.n_features), self.dtype)
        elif (0 if leaf.numbers is None else leaf.numbers.size) != leaf.term.weights * x.n_features:
            raise ValueError(f"the sides of a {leaf.term.name} leaf don't match its weights")
        if x.n_features != y.n_features:
            raise ValueError(f"the two sides of a {leaf.term.name} leaf don't match each other")
        if is_sparse and not leaf.term.takes_sparse:
            raise ValueError(f"the term {leaf.term.name} needs dense rows")
        if is_sparse:
            entries = self.bind_sparse(reduction, x, y)
        else:
            reduction.x.values = self.keep(x.cast(self.dtype), self.dtype)
            reduction.y.values = self.keep(y.cast(self.dtype), self.dtype)
            self.choose_loops(instruction, y.kept is not None)
        self.cost_per_pair += entries * instruction.cost
        self.cost_per_point += entries
        return 0

    cdef double bind_sparse(self, Reduction* reduction, object x, object y) except -1:
        """For one or two sparse sides. Returns about how many entries a pair takes."""
        cdef PackedPoints* side = &reduction.x
        cdef PackedPoints* dense
        cdef Py_ssize_t n_dense, n_sparse, n_entries = 0
        cdef bint are_single = False
        self.has_sparse_input = True
        for points in (x, y):
            if points.is_sparse:
                indptr, indices = points.structure
                side.indptr, side.has_wide_indices = <int64_t*>self.keep(indptr, INT64), indices.dtype != INT32
                side.indices = self.keep(indices, INT64 if side.has_wide_indices else INT32)
                n_entries += len(indices)
            dtype = self.dtype if points.is_sparse or points.stored.dtype.char != "f" else points.stored.dtype
            side.values, side = self.keep(points.cast(dtype), dtype), &reduction.y
            are_single |= dtype.itemsize < self.loops.real_size
        reduction.scatters = not (x.is_sparse and y.is_sparse and x.is_sorted and y.is_sorted)
        reduction.scatters |= reduction.n_features <= max(n_entries, 1 << 15)  # so few stay in the cache
        if needs_index(x, y):
            return 1 + <double>reduction.y.indptr[self.n_columns] / max(self.n_columns, 1)

        are_x = self.n_rows == 1 if x.is_sparse and y.is_sparse else y.is_sparse
        dense, side = (&reduction.x, &reduction.y) if are_x else (&reduction.y, &reduction.x)
        n_dense, n_sparse = (self.n_rows, self.n_columns) if are_x else (self.n_columns, self.n_rows)
        reduction.dense, n_entries = DenseRows(dense.values, are_x, are_single), side.indptr[n_sparse]
        if dense.indptr != NULL:
            row, points = np.zeros(reduction.n_features, self.dtype), x if are_x else y
            row[points.structure[1]] = points.cast(self.dtype)
            reduction.dense.values = self.keep(row, self.dtype)
        # Packing a number takes about as long as looking one up, and a panel is read seven times as quickly.
        reduction.is_thin = n_dense == 1 or (
            <double>n_dense * n_entries
            <= round_up(n_dense, self.loops.panel_width) * (reduction.n_features + n_entries / 7.0)
        )
        # Fetching a few wide panels from another processor's cache takes longer than these entries do.
        if not reduction.is_thin and n_dense <= TILE_UNIT:
            self.is_serial |= n_entries < min(30 * reduction.n_features, 1_000_000)
        return 1 + (5.0 if reduction.is_thin else 1.0) * n_entries / max(n_sparse, 1)

    @property
    def is_thin(self) -> bool:
        """For tests: whether some leaf reads dense rows as they are, and indexes no sparse ones."""
        for index in range(self.n_instructions):
            if self.code[index].reduction.is_thin:
                return True
        return False

    cdef void choose_loops(self, Instruction* instruction, bint has_kept_panels) noexcept:
        cdef Reduction* reduction = &instruction.reduction
        cdef bint is_very_wide = reduction.n_features > instruction.very_wide
        reduction.sums_in_runs = is_very_wide and instruction.sums_in_runs and self.loops.real_size == sizeof(float)
        if not 0 < instruction.thin_from <= reduction.n_features:
            return
        reduction.has_thin_pairs = reduction.n_features >= WIDE_PAIRS
        if is_very_wide:
            reduction.is_thin = min(self.n_rows, self.n_columns) <= FEW_ROWS
        else:
            reduction.is_thin = self.n_rows <= 2 and not has_kept_panels

    cdef Program bind_unvalidated(
        self, cnp.ndarray x, cnp.ndarray y, list picks, bint reads_all, double low, double high
    ):
        """A copy whose leaves read two dense arrays, or the columns of them that `picks` lists for each step.

        It checks what it reads. Its values are valid only if `needs_validation` is still False after the run: it then
        met no NaN, no magnitude above `high`, and no non-zero magnitude below `low`.
        """
        cdef Program copy = self.copy(x.shape[0], y.shape[0], x is y)
        cdef Reduction* reduction
        cdef Py_ssize_t index
        copy.unvalidated = Unvalidated(NULL, NULL, x.shape[1], low, high)
        if reads_all:
            copy.unvalidated.rows = <char*>copy.keep(x, self.dtype)
            copy.unvalidated.columns = NULL if y is x else <char*>copy.keep(y, self.dtype)
        for index in range(self.n_instructions):
            if copy.code[index].kind != LEAF:
                continue
            reduction, columns = &copy.code[index].reduction, picks[index]
            if columns is None:
                reduction.x.values, reduction.n_features = copy.unvalidated.rows, x.shape[1]
                reduction.y.values = reduction.x.values if y is x else copy.unvalidated.columns
            else:
                reduction.x.values, reduction.n_features = copy.picked(x, columns), max(1, len(columns))
                reduction.y.values = reduction.x.values if y is x else copy.picked(y, columns)
            copy.cost_per_pair += reduction.n_features * copy.code[index].cost
            copy.cost_per_point += reduction.n_features
            copy.choose_loops(copy.code + index, False)
        copy.choose_tile_size()
        return copy

    cdef const char* picked(self, cnp.ndarray rows, cnp.ndarray columns) except NULL:
        """Some columns of the rows, inspected. No columns stand for the rows' numbers."""
        cdef Py_ssize_t n_rows = rows.shape[0], width = columns.shape[0], size = self.loops.real_size, row, column
        cdef char* values = self.allocate(n_rows * max(1, width) * size)
        cdef const char* source
        if cnp.PyArray_ITEMSIZE(rows) != size:
            raise ValueError("columns can be picked only in the program's own dtype")
        for row in range(n_rows):
            for column in range(width):
                source = rows.data + row * rows.strides[0] + (<int64_t*>columns.data)[column] * rows.strides[1]
                memcpy(values + (row * width + column) * size, source, size)
            if not width and size == 4:
                (<float*>values)[row] = row
            elif not width:
                (<double*>values)[row] = row
        self.inspect(values, n_rows * width)
        return values

    cdef void inspect(self, const char* values, Py_ssize_t count) noexcept nogil:
        cdef double largest, smallest = INFINITY
        if self.unvalidated.min_magnitude > 0:
            self.loops.survey(values, count, &largest, &smallest)
        else:  # the norm bounds the largest magnitude, and takes a sixth of the work
            largest = sqrt(self.loops.sum_squares(values, count))
        if not (largest <= self.unvalidated.max_magnitude and smallest >= self.unvalidated.min_magnitude):
            self.needs_validation = True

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
        return aligned(array)

    cdef void choose_tile_size(self) noexcept:
        """Large tiles reuse what they load from wide data. Small ones suit threads, Ctrl-C and the cache."""
        cdef Py_ssize_t size = 4 * TILE_UNIT if self.cost_per_point >= WIDE_POINTS else 2 * TILE_UNIT
        cdef Py_ssize_t cache_bytes = 600_000, min_tiles = 32
        cdef Py_ssize_t shorter = min(self.n_rows, self.n_columns), longer = max(self.n_rows, self.n_columns)
        if self.loops.lanes == 1:
            self.cost_per_pair *= 30
        if self.has_sparse_input:  # each tile indexes its rows anew, which costs more than missing the cache
            size, cache_bytes, min_tiles = MAX_TILE, 5_000_000, 6
        elif shorter <= 8:  # a query's tiles are so thin that they must be long to be worth starting
            size = MAX_TILE
            if longer * (self.cost_per_point + shorter * self.cost_per_pair) < 1e5:  # too quick for threads
                min_tiles = 1
        # Halve a tile that takes too long for Ctrl-C, that overflows the cache, that leaves too few tiles for the
        # threads, or that packs too many numbers for the few rows that use them.
        while size > TILE_UNIT and (
            size * min(size, shorter) * self.cost_per_pair > 2e7
            or size * min(size, shorter) * self.n_registers * self.loops.real_size > cache_bytes
            or pieces(self.n_rows, size) * pieces(self.n_columns, size) < min_tiles
            or shorter <= TILE_UNIT and size * self.cost_per_point > 8000 and not self.has_sparse_input
        ):
            size //= 2
        self.tile_size = size

    cdef int threads(self, double nanoseconds) except -1:
        return 1 if self.is_serial else threads_for(nanoseconds, self.allowed_threads)

    cdef int start_tiles(self, double multiple) except -1:
        """Get ready for `multiple` times the work of computing all the tiles. Returns the number of threads to use."""
        cdef int n_threads = self.threads(
            multiple * self.n_rows * self.n_columns * (self.cost_per_pair + 1)
            + (self.n_rows + self.n_columns) * self.cost_per_point
        )
        cdef Py_ssize_t height = min(self.tile_size, round_up(self.n_rows, TILE_UNIT))
        cdef Py_ssize_t width = min(self.tile_size, round_up(self.n_columns, TILE_UNIT))
        if self.points is not None or max(self.n_rows, self.n_columns) > self.tile_size:  # one tile reuses nothing
            self.prepare_leaves(n_threads)
        self.make_workspaces(n_threads, height * width, self.tile_scratch_bytes(height * width))
        return n_threads

    cdef int prepare_leaves(self, int n_threads) except -1:
        """Pack in advance the points that several tiles or calls will read, within a memory budget."""
        cdef Py_ssize_t size = self.loops.real_size, index, widest = 0, budget, n_bytes, n_points, n_others, which
        cdef bint is_sparse, is_kept, has_panels
        cdef Reduction* reduction
        cdef dict packed = {}
        for index in range(self.n_instructions):
            if not has_sparse_rows(&self.code[index].reduction):
                widest = max(widest, self.code[index].reduction.n_features + 1)
        budget = max(MIN_PANEL_BUDGET, (self.n_rows + self.n_columns + 2 * TILE_UNIT) * widest * size)

        for index in range(self.n_instructions):
            reduction = &self.code[index].reduction
            is_sparse = has_sparse_rows(reduction)
            if self.code[index].kind != LEAF or reduction.is_thin and not is_sparse:
                continue
            expansion = None if self.expansion is None else self.expansion(self.steps[index][0], self.dtype)
            if expansion is not None:
                reduction.min_safe_fraction = expansion.min_safe_fraction
            if expansion is not None and expansion.center is not None:
                reduction.center, reduction.sums_in_runs = self.keep(expansion.center, self.dtype), False
            for which in range(2):
                has_panels = not reduction.is_thin and (reduction.y if which else reduction.x).indptr == NULL
                if is_sparse:
                    if has_panels or expansion is not None:  # a dot product needs no norms
                        self.prepare_side(index, which, expansion, has_panels, packed, n_threads)
                    continue
                n_points, n_others = (self.n_columns, self.n_rows) if which else (self.n_rows, self.n_columns)
                n_bytes = round_up(n_points, TILE_UNIT) * size * (reduction.n_features + 1)
                is_kept = self.kept_of(index, which) is not None
                # Plain panels are no larger than the points, but each centred leaf has its own.
                is_free = is_kept and expansion is None or self.key_of(index, which, expansion, True) in packed
                if is_free or n_bytes <= budget and (is_kept or n_others > self.tile_size):
                    budget -= 0 if is_free else n_bytes
                    self.prepare_side(index, which, expansion, True, packed, n_threads)
        return 0

    cdef object kept_of(self, Py_ssize_t index, bint is_y):
        is_worthwhile = (self.n_columns if is_y else self.n_rows) >= TILE_UNIT or self.has_sparse_input
        return self.points[index][is_y].kept if self.points is not None and is_worthwhile else None

    cdef tuple key_of(self, Py_ssize_t index, bint is_y, object expansion, bint has_panels):
        """Sides with the same key share what is prepared. Its last item tells apart what kept points hold."""
        cdef const Reduction* reduction = &self.code[index].reduction
        variant = <size_t>self.loops, has_panels, None if expansion is None else self.steps[index][0].key
        if is_y:
            return <size_t>reduction.y.values, self.n_columns, reduction.n_features, variant
        return <size_t>reduction.x.values, self.n_rows, reduction.n_features, variant

    cdef int prepare_side(
        self, Py_ssize_t index, bint is_y, object expansion, bint has_panels, dict packed, int n_threads
    ) except -1:
        cdef Reduction* reduction = &self.code[index].reduction
        cdef PackedPoints* side = &reduction.y if is_y else &reduction.x
        cdef Py_ssize_t n_points = self.n_columns if is_y else self.n_rows
        key = self.key_of(index, is_y, expansion, has_panels)
        if key not in packed:
            center, weights = (None, None) if expansion is None else (expansion.center, expansion.weights)
            store = self.kept_of(index, is_y)
            entry = None if store is None else store.get(key[3])
            if entry is None or entry[0] is not center or entry[2] != weights:
                entry = center, self.pack(reduction, side, n_points, has_panels, n_threads), weights
                if store is not None:
                    store[key[3]] = entry
            packed[key] = entry[1]
            self.arrays.append(entry[1])
        self.point_to(packed[key], side, n_points, has_panels)
        return 0

    cdef void point_to(self, cnp.ndarray packed, PackedPoints* side, Py_ssize_t n_points, bint has_panels) noexcept:
        side.norms = aligned(packed)
        side.panels = <char*>side.norms + round_up(n_points, TILE_UNIT) * self.loops.real_size if has_panels else NULL

    cdef object pack(
        self, Reduction* reduction, PackedPoints* side, Py_ssize_t n_points, bint has_panels, int n_threads
    ):
        cdef Preparation job = Preparation()
        cdef Py_ssize_t n_values = round_up(n_points, TILE_UNIT), per_point = reduction.n_features
        if has_panels:
            n_values += round_up(n_points, self.loops.panel_width) * reduction.n_features
        if side.indptr != NULL:
            per_point = 1 + side.indptr[n_points] // max(n_points, 1)
        packed = np.empty(n_values * self.loops.real_size + CACHE_LINE + SLOT_BYTES, np.uint8)
        self.point_to(packed, side, n_points, has_panels)
        job.loops, job.reduction, job.side, job.n_points = self.loops, reduction, side, n_points
        job.step = TILE_UNIT * (1 + 1000 // per_point)
        job.run(pieces(n_points, job.step), n_threads)
        return packed

    cdef Py_ssize_t tile_scratch_bytes(self, Py_ssize_t n_cells) noexcept:
        cdef Py_ssize_t max_bytes = 0, index, column, entries, n_points, n_bytes
        cdef const Reduction* reduction
        for index in range(self.n_instructions):
            reduction = &self.code[index].reduction
            max_bytes = max(max_bytes, reduction.scatters * reduction.n_features * self.loops.real_size)
            if self.code[index].kind != LEAF or reduction.is_thin or reduction.dense.values != NULL:
                continue
            if reduction.y.indptr != NULL:
                for column from 0 <= column < self.n_columns by self.tile_size:
                    entries = reduction.y.indptr[min(column + self.tile_size, self.n_columns)]
                    entries -= reduction.y.indptr[column]
                    max_bytes = max(max_bytes, self.loops.sparse_scratch_bytes(reduction, entries))
                continue
            n_points = 0
            if reduction.x.panels == NULL:
                n_points += round_up(min(self.tile_size, self.n_rows), self.loops.panel_width)
            if reduction.y.panels == NULL:
                n_points += round_up(min(self.tile_size, self.n_columns), self.loops.panel_width)
            n_bytes = n_points * (features_at_once(reduction) + 1) * self.loops.real_size
            max_bytes = max(max_bytes, n_bytes + reduction.sums_in_runs * n_cells * <Py_ssize_t>sizeof(double))
        return max_bytes

    cdef int start_pairs(self, int n_threads) except -1:
        cdef Py_ssize_t n_values = 0, n_rows, index
        cdef const Reduction* reduction
        for index in range(self.n_instructions):
            reduction = &self.code[index].reduction
            n_rows = 0 if reduction.has_thin_pairs else 2 * self.loops.panel_width
            if has_sparse_rows(reduction):
                n_rows = reduction.scatters
            n_values = max(n_values, n_rows * reduction.n_features)
            if (reduction.x.indptr == NULL) != (reduction.y.indptr == NULL):  # a distance needs the dense rows' norms
                if (expansion := self.expansion(self.steps[index][0], self.dtype)) is not None:
                    self.prepare_side(index, reduction.y.indptr == NULL, expansion, False, {}, n_threads)
        return self.make_workspaces(n_threads, PAIR_BATCH, n_values * self.loops.real_size)

    cdef int make_workspaces(self, int n_threads, Py_ssize_t capacity, Py_ssize_t scratch_bytes) except -1:
        """Give each thread its registers, of `capacity` values each, followed by its scratch."""
        cdef Py_ssize_t for_bytecode = 0, index
        self.register_bytes = capacity * self.loops.real_size
        for index in range(self.n_instructions):
            self.code[index].reduction.bytecode.register_bytes = self.register_bytes
            for_bytecode = max(for_bytecode, self.code[index].reduction.bytecode.scratch_bytes)
        if for_bytecode:
            scratch_bytes += for_bytecode + SLOT_BYTES
        self.workspace_bytes = self.n_registers * self.register_bytes + round_up(scratch_bytes, CACHE_LINE)
        cdef Py_ssize_t gap = THREAD_GAP if n_threads > 1 else 0
        self.workspace_bytes += gap
        self.workspaces = self.allocate(gap + n_threads * self.workspace_bytes) + gap
        return 0

    cdef void run_first(self, Py_ssize_t count, int thread, const Tile* tile, Destination destination) noexcept nogil:
        """Run the first `count` instructions on a tile."""
        cdef const Instruction* instruction
        cdef Py_ssize_t index, width = self.unvalidated.n_features, size = self.loops.real_size
        cdef Operands operands
        cdef Guard guard
        # Each point is inspected once, when it is about to be read anyway. These tiles exist in k(X) too.
        if self.unvalidated.rows != NULL and tile.column == 0:
            self.inspect(self.unvalidated.rows + tile.row * width * size, tile.n_rows * width)
        if self.unvalidated.columns != NULL and tile.row == 0:
            self.inspect(self.unvalidated.columns + tile.column * width * size, tile.n_columns * width)
        if self.is_guarded:
            guard = start_guard(tile.n_rows, tile.n_columns, tile.stride)
        while True:
            for index in range(count):
                instruction = self.code + index
                operands = self.operands(thread, instruction, tile.n_rows, tile.stride)
                if is_left_to_sink(instruction):
                    continue
                if instruction.kind == LEAF:
                    self.loops.reduce_tile(
                        &instruction.reduction, tile, self.scratch(thread), operands.out, destination
                    )
                    destination = nowhere()
                elif instruction.kind == OPERATION:
                    self.loops.map(&instruction.operation, &operands)
                else:
                    self.loops.read_tile(&instruction.values, tile, operands.out)
            if not (self.is_guarded and self.must_repeat(thread, &guard)):
                return

    cdef void run_pairs(
        self, int thread, const int64_t* rows, const int64_t* columns, Py_ssize_t count, Py_ssize_t reused_step,
        const void* known_values,
    ) noexcept nogil:
        """Run up to PAIR_BATCH pairs. Instruction number `reused_step`, unless -1, is copied from `known_values`."""
        cdef const Instruction* instruction
        cdef Py_ssize_t index, pair, size = self.loops.real_size, padded = round_up(count, self.loops.panel_width)
        cdef char* result
        cdef Tile cell
        cdef Operands operands
        cdef Guard guard
        if self.is_guarded:
            guard = start_guard(1, count, padded)
        while True:
            for index in range(self.n_instructions):
                instruction = self.code + index
                result = self.register_at(thread, instruction.result)
                if instruction.kind == OPERATION:
                    operands = self.operands(thread, instruction, 1, padded)
                    self.loops.map(&instruction.operation, &operands)
                    continue
                if is_left_to_sink(instruction):
                    continue
                if index == reused_step and not self.is_guarded:
                    memcpy(result, known_values, count * size)
                elif instruction.kind == LEAF:
                    self.loops.reduce_pairs(&instruction.reduction, rows, columns, count, self.scratch(thread), result)
                else:
                    for pair in range(count):
                        cell = Tile(rows[pair], 1, columns[pair], 1, 1)
                        self.loops.read_tile(&instruction.values, &cell, result + pair * size)
                memset(result + count * size, 0, (padded - count) * size)
            if not (self.is_guarded and self.must_repeat(thread, &guard)):
                return

    cdef bint must_repeat(self, int thread, Guard* guard) noexcept nogil:
        cdef Py_ssize_t index
        cdef double floor = 1e-290 if self.keeps_small_values else 1  # below which errors count as absolute
        for index in range(self.n_outputs):
            first = <double*>self.register_at(thread, self.n_registers - 1 - index)
            if not stays_the_same(guard, <double*>self.output(thread, index), first, floor):
                self.has_lost_range = True
        return runs_again(guard)

    cdef int refuse_lost_range(self) except -1:
        if self.has_lost_range:
            raise lacks_long_double("A step on the way to some kernel values overflows or underflows float64")
        return 0


cdef class TileSink(Job):
    """The one loop over tiles. A subclass says which tiles each task takes, and what to do with one.

    If the matrix is symmetric, a sink gets only the tiles on and below the diagonal.
    """

    cdef int start_tiles(self, Program program, double work) except -1:
        """`work` is this sink's total time for a tile, divided by the time that computing the tile takes."""
        self.tiled, self.n_threads = program, program.start_tiles(work / 2 if program.symmetric else work)
        self.height = program.tile_size
        return 0

    cdef int raise_if_failed(self) except -1:
        Job.raise_if_failed(self)
        return 0 if self.tiled is None else self.tiled.refuse_lost_range()

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Area area = self.area(index)
        cdef Py_ssize_t row, column, height, left_of_diagonal
        for row from area.top <= row < min(area.bottom, self.tiled.n_rows) by self.height:
            height = min(self.height, self.tiled.n_rows - row)
            left_of_diagonal = min(area.right, row if self.tiled.symmetric else self.tiled.n_columns)
            for column from area.left <= column < left_of_diagonal by self.tiled.tile_size:
                if self.must_stop(thread):
                    return
                self.visit(index, thread, row, height, column, min(self.tiled.tile_size, left_of_diagonal - column))
            if self.tiled.symmetric and area.left <= row < area.right:
                self.visit(index, thread, row, height, row, height)
        self.finish(thread)

    cdef void visit(
        self, Py_ssize_t index, int thread, Py_ssize_t row, Py_ssize_t height, Py_ssize_t column, Py_ssize_t width
    ) noexcept nogil:
        cdef Tile tile = Tile(row, height, column, width, round_up(width, self.tiled.loops.panel_width))
        self.compute(index, thread, &tile)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        """By default a task is a stripe of rows. The last goes first, since in a symmetric matrix it is the longest."""
        cdef Py_ssize_t top = (self.n_tasks - 1 - index) * self.height
        return Area(top, top + 1, 0, self.tiled.n_columns)

    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        self.tiled.run_first(self.tiled.n_instructions, thread, tile, nowhere())
        self.take(index, thread, tile)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        """Use one tile's values, which are in `tiled.output(thread, ...)`."""

    cdef void finish(self, int thread) noexcept nogil:
        """Called after a task's last tile."""
