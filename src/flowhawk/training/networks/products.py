"""Small matrix products for compiled code. BLAS spends longer preparing matrices of this size than multiplying them."""

from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from flowhawk.schema.compiled import bare_kernel

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 4 if "aarch64" in binding.get_process_triple() else 8
TILE_ROWS, TILE_VECTORS = 4, 2 if LANES == 8 else 4
"""A tile of the result stays in the processor's vector registers while it is summed."""
TILE_COLUMNS = TILE_VECTORS * LANES


@intrinsic
def _add_tile(_: Any, result: Any, left: Any, right: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (first_row, first_column) = signature.args, arguments[3:]
        arrays = [
            context.make_array(kind)(context, builder, value) for kind, value in zip(kinds[:3], arguments, strict=False)
        ]
        vector = ir.VectorType(ir.FloatType(), LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def address(which: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], index)

        def vectors(which: int, at_row: Any) -> list[Any]:
            first = builder.bitcast(address(which, at_row, first_column), vector.as_pointer())
            return [builder.gep(first, [cgutils.intp_t(number)]) for number in range(TILE_VECTORS)]

        rows = [builder.add(first_row, cgutils.intp_t(number)) for number in range(TILE_ROWS)]
        places = [vectors(0, at_row) for at_row in rows]
        sums = [[cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in line] for line in places]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 1)) as inner:
            factors = [builder.load(place, align=4) for place in vectors(2, inner.index)]
            for at_row, line in zip(rows, sums, strict=True):
                one = builder.insert_element(
                    vector(None), builder.load(address(1, at_row, inner.index)), cgutils.int32_t(0)
                )
                repeated = builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, LANES)(None))
                for factor, total in zip(factors, line, strict=True):
                    builder.store(builder.call(fused, [repeated, factor, builder.load(total)]), total)
        for line, totals in zip(places, sums, strict=True):
            for place, total in zip(line, totals, strict=True):
                builder.store(builder.load(total), place, align=4)

    return numba.void(result, left, right, numba.intp, numba.intp), generate


add_tile: Any = _add_tile


@bare_kernel
def add_product(result: Any, left: Any, right: Any) -> None:
    """result += left @ right, in float32. The result is whole tiles; its rows and those of `right` are contiguous."""
    for column in range(0, result.shape[1], TILE_COLUMNS):
        for row in range(0, result.shape[0], TILE_ROWS):
            add_tile(result, left, right, row, column)
