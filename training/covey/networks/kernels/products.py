"""Float32 matrix products on a CPU, for the narrow matrices of small networks.

At widths of 32 to 256, BLAS spends as long packing and dispatching as multiplying. Here a tile of the
result stays in registers, and other kernels can call it on rows that are still in cache.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16  # floats in a vector: a cache line. LLVM splits it where registers are narrower.
BLOCK = 96  # rows that a kernel works through at once, so that they stay in cache
NO_FLOOR = np.float32(-np.inf)
_TILE_ROWS = 6
_TILE_VECTORS = 4 if binding.get_host_cpu_features().get("avx512f") else 1  # what fills the registers

Matrix = numba.types.Array(numba.float32, 2, "A", readonly=True)
Padded = numba.float32[:, ::1]
"""A matrix from `padded`."""


def compiled(signature: Any = None) -> Any:
    """Given a signature, one compilation serves every layout of the arguments."""
    return numba.njit(signature, cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})


@compiled()
def padded(rows: int, columns: int) -> np.ndarray:
    """An empty matrix whose rows are whole, aligned vectors."""
    width = -(-columns // LANES) * LANES
    room = np.empty(rows * width + LANES, np.float32)
    first = np.int64(room.ctypes.data) // -4 % LANES
    return room[first : first + rows * width].reshape(rows, width)


@compiled()
def zeros(rows: int, columns: int) -> np.ndarray:
    matrix = padded(rows, columns)
    matrix[:] = 0
    return matrix


@compiled(Padded(Matrix))
def packed(matrix: np.ndarray) -> np.ndarray:
    """A copy, padded with zeros."""
    copy = zeros(*matrix.shape)
    for row in range(np.uint64(matrix.shape[0])):
        for column in range(np.uint64(matrix.shape[1])):
            copy[row, column] = matrix[row, column]
    return copy


_intrinsic: Any = intrinsic(prefer_literal=True)  # its type hints miss that callers leave out `typing`


@_intrinsic
def _tile(typing: Any, out: Any, start: Any, left: Any, right: Any, floor: Any, at: Any, vectors: Any) -> Any:
    """`multiply` for the tile whose first row and column are `at`. Numba has no vector type, so it is IR."""

    def generate(context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        out, start, left, right = (
            context.make_array(kind)(context, code, value)
            for kind, value in zip(signature.args[:4], arguments, strict=False)
        )
        index, single = ir.IntType(64), ir.FloatType()
        vector = ir.VectorType(single, LANES)
        top, first = cgutils.unpack_tuple(code, arguments[5])
        height, depth = cgutils.unpack_tuple(code, left.shape)

        def place(matrix: Any, row: Any, column: Any, kind: Any = vector) -> Any:
            offset = code.add(*map(code.mul, (row, column), cgutils.unpack_tuple(code, matrix.strides)))
            return code.bitcast(
                code.gep(code.bitcast(matrix.data, cgutils.voidptr_t), [offset]), kind.as_pointer()
            )

        def spread(value: Any) -> Any:
            lanes = code.insert_element(vector(None), value, index(0))
            return code.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), LANES)(None))

        # Past the last row, the tile's first is computed again and gets the same value.
        rows = [code.add(top, index(row)) for row in range(_TILE_ROWS)]
        rows = [code.select(code.icmp_signed("<", row, height), row, top) for row in rows]
        columns = [code.add(first, index(LANES * step)) for step in range(vectors.literal_value)]
        one_row = code.icmp_signed("==", code.extract_value(start.shape, 0), index(1))
        sums = [
            [
                cgutils.alloca_once_value(
                    code, code.load(place(start, code.select(one_row, index(0), row), column), align=4)
                )
                for column in columns
            ]
            for row in rows
        ]
        with cgutils.for_range(code, depth) as inner:
            factors = [code.load(place(right, inner.index, column), align=4) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                scalar = spread(code.load(place(left, row, inner.index, single)))
                for factor, total in zip(factors, totals, strict=True):
                    product = code.fmul(scalar, factor, flags=["contract"])
                    code.store(code.fadd(code.load(total), product, flags=["contract"]), total)
        least = spread(arguments[4])
        for row, totals in zip(rows, sums, strict=True):
            for column, total in zip(columns, totals, strict=True):
                value = code.load(total)
                floored = code.select(code.fcmp_ordered("<", value, least), least, value)  # a NaN stays
                code.store(floored, place(out, row, column), align=4)

    return numba.void(out, start, left, right, floor, at, vectors), generate


@compiled(numba.void(Padded, Padded, Matrix, Padded, numba.float32))
def multiply(out: np.ndarray, start: np.ndarray, left: np.ndarray, right: np.ndarray, floor: float) -> None:
    """`out = max(start + left @ right, floor)`. `start` may be one row, or `out`. No shape is checked."""
    width = right.shape[1]
    for block in range(0, len(left), BLOCK):
        for column in range(0, width, _TILE_VECTORS * LANES):
            vectors = min((width - column) // LANES, _TILE_VECTORS)
            for row in range(block, min(block + BLOCK, len(left)), _TILE_ROWS):
                if vectors == 1:
                    _tile(out, start, left, right, floor, (row, column), 1)
                elif vectors == 2:
                    _tile(out, start, left, right, floor, (row, column), 2)
                elif vectors == 3:
                    _tile(out, start, left, right, floor, (row, column), 3)
                else:
                    _tile(out, start, left, right, floor, (row, column), 4)


@compiled(numba.void(Padded, Padded))
def add_rows(total: np.ndarray, rows: np.ndarray) -> None:
    """Add every row to `total`, which has one."""
    for row in range(np.uint64(len(rows))):
        for column in range(np.uint64(rows.shape[1])):
            total[0, column] += rows[row, column]
