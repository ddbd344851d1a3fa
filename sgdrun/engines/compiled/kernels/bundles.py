"""Reading the bundles of `SparseRows` into tiles, with one item in each row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.kernels.compiler import INLINE, WORD, inline
from sgdrun.engines.compiled.kernels.tiles import INT32, Tile, pick


@intrinsic
def bundle_size(typing: Any, bundles: Any) -> Any:
    return types.int64(bundles), lambda *_: WORD(bundles.dtype.typeof("values").nitems)


@intrinsic
def bundle_bytes(typing: Any, bundles: Any) -> Any:
    return types.int64(bundles), lambda *_: WORD(bundles.dtype.size)


def _field_reader(name: str) -> Any:
    """A function of (bundles, at, first, like): a row for each row of `like`, from item `first` on."""

    def read(typing: Any, bundles: Any, at: Any, first: Any, like: Any) -> Any:
        field, rows = bundles.dtype.typeof(name), like.grid[0]
        result = Tile(types.int64 if isinstance(field.dtype, types.Integer) else field.dtype, 1, rows, 1)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array, (_, at, first, _) = context.make_array(bundles)(context, builder, values[0]), values
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, at, array.nitems)
                cgutils.do_boundscheck(context, builder, first, WORD(field.nitems - rows + 1))
            kind, bundle = context.get_data_type(field.dtype), builder.gep(array.data, [at], inbounds=True)
            start = cgutils.get_record_member(builder, bundle, bundles.dtype.offset(name), kind)
            items = _load_items(builder, builder.gep(start, [first], inbounds=True), kind, rows)
            register = context.get_value_type(result).element(None)
            return cgutils.pack_array(builder, [builder.insert_element(register, x, INT32(0)) for x in items])

        return result(bundles, types.int64, types.int64, like), generate

    return intrinsic(read)


def _load_items(builder: Any, start: Any, kind: Any, count: int) -> list[Any]:
    if kind == ir.IntType(8):  # one load and some shifts: loads are what the kernels run short of
        joined = ir.IntType(8 * count)
        word = builder.load(builder.bitcast(start, joined.as_pointer()), align=1, typ=joined)
        items = [builder.trunc(builder.lshr(word, joined(8 * k)), kind) for k in range(count)]
    else:
        items = [builder.load(builder.gep(start, [WORD(k)]), align=1, typ=kind) for k in range(count)]
    return [builder.zext(item, WORD) for item in items] if isinstance(kind, ir.IntType) else items


_columns, _values = _field_reader("columns"), _field_reader("values")


def _as_floats(values: Any, levels: Array) -> Any:
    """Defined for kernels only, below."""


@overload(_as_floats, jit_options=INLINE, strict=False)
def _look_up_bytes(values: Any, levels: Any) -> Any:
    if values.dtype == types.int64:
        return lambda values, levels: pick(levels, values)
    return lambda values, levels: values


@inline
def items(bundles: Array, levels: Array, at: int, first: int, like: Any) -> tuple[Any, Any]:
    """The columns and the values of bundle `at`, from item `first` on."""
    return _columns(bundles, at, first, like), _as_floats(_values(bundles, at, first, like), levels)
