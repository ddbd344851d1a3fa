"""Tiles: small grids of vector registers that Numba code can compute with.

Numba does not vectorise a short loop over classes, so the kernels say what goes into each register. A tile
has rows × columns registers of some lanes each, all fixed at compile time. Arithmetic works element by
element and broadcasts over all three axes, as in NumPy; a plain number takes on the tile's dtype, and a
comparison gives 1 or 0. Integer tiles of one lane serve as indices: `array[at]`, `load`, `store`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)
SECOND_LEVEL = INT32(2)  # the cache to prefetch into: the first level can wait for only a few lines at once
FUSE = ("contract",)  # a·b + c may become one instruction; NaN and infinity keep their meaning


class Tile(types.Type):
    def __init__(self, dtype: Any, lanes: int, rows: int = 1, columns: int = 1) -> None:
        self.dtype, self.lanes, self.grid = dtype, lanes, (rows, columns)
        super().__init__(f"Tile({dtype}, {lanes}, {rows}, {columns})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        register = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(register, tile.grid[0] * tile.grid[1]))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
    return _pick(builder, one, [0] * lanes)


def _pick(builder: Any, register: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(register, register, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _first(builder: Any, register: Any) -> Any:
    return builder.extract_element(register, INT32(0))


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _suffix(register: Any) -> str:
    return f"v{register.count}{register.element.intrinsic_name}"


def _registers(context: Any, builder: Any, kind: Any, value: Any, like: Tile) -> list[Any]:
    """The registers of a tile or a number, broadcast to the shape of `like`."""
    if not isinstance(kind, Tile):
        register = _splat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        return [register] * (like.grid[0] * like.grid[1])
    numbers = np.broadcast_to(np.arange(value.type.count).reshape(kind.grid), like.grid)
    registers = [builder.extract_value(value, int(number)) for number in numbers.flat]
    return registers if kind.lanes == like.lanes else [_pick(builder, r, [0] * like.lanes) for r in registers]


def _broadcast(*kinds: Any) -> Tile | None:
    tiles = [kind for kind in kinds if isinstance(kind, Tile)]
    if not tiles:
        return None
    grid = np.broadcast_shapes(*(tile.grid for tile in tiles))
    return Tile(tiles[-1].dtype, max(tile.lanes for tile in tiles), *grid)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that calls `emit(builder, *registers)` for each register of the result."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        like = signature.return_type
        operands = [
            _registers(context, builder, *pair, like) for pair in zip(signature.args, values, strict=True)
        ]
        return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    return generate


def _define(functions: list[Any], count: int, emit: Callable[..., Any]) -> None:
    typers = [lambda a: _broadcast(a), lambda a, b: _broadcast(a, b), lambda a, b, c: _broadcast(a, b, c)]
    for function in functions:
        type_callable(function)(lambda context: typers[count - 1])
        for kinds in np.ndindex(*[2] * count):
            if any(kinds):
                lower_builtin(function, *[Tile if kind else types.Number for kind in kinds])(
                    _elementwise(emit)
                )


def _is_integer(register: Any) -> bool:
    return isinstance(register.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda b, x, y: (
        getattr(b, name)(x, y) if _is_integer(x) else getattr(b, f"f{name}")(x, y, flags=FUSE)
    )


def _holds(builder: Any, sign: str, x: Any, y: Any) -> Any:
    if _is_integer(x):
        return builder.icmp_signed(sign, x, y)
    return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, x, y)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda b, x, y: b.select(_holds(b, sign, x, y), x.type([1] * x.type.count), x.type(None))


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_holds(builder, "<", x, y), y, x)


def _choose(builder: Any, condition: Any, x: Any, y: Any) -> Any:
    return builder.select(_holds(builder, "!=", condition, condition.type(None)), x, y)


_define([operator.add, operator.iadd], 2, _arithmetic("add"))
_define([operator.sub, operator.isub], 2, _arithmetic("sub"))
_define([operator.mul, operator.imul], 2, _arithmetic("mul"))
_define([np.multiply], 2, lambda b, x, y: b.fmul(x, y))  # rounded on its own, never fused with a sum
_define([operator.truediv], 2, _arithmetic("div"))
_define([operator.neg], 1, lambda b, x: b.fneg(x))
_define([operator.lt], 2, _comparison("<"))
_define([operator.gt], 2, _comparison(">"))
_define([operator.eq], 2, _comparison("=="))
_define([operator.ne], 2, _comparison("!="))
_define([np.maximum], 2, _larger)
_define([np.minimum], 2, lambda b, x, y: b.select(_holds(b, ">", x, y), y, x))
_define([np.abs], 1, lambda b, x: _llvm(b, f"fabs.{_suffix(x.type)}", x.type, x))
_define([np.sqrt], 1, lambda b, x: _llvm(b, f"sqrt.{_suffix(x.type)}", x.type, x))
_define([np.rint], 1, lambda b, x: _llvm(b, f"rint.{_suffix(x.type)}", x.type, x))
_define([np.where], 3, _choose)
lower_builtin(np.where, types.Boolean, types.Number, Tile)(_elementwise(_choose))


def _constant(result: Tile, value_of: Callable[[int], list[int]]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result)
        return kind([kind.element(value_of(number)) for number in range(kind.count)])

    return generate


@intrinsic(prefer_literal=True)
def zeros(typing: Any, array: Any, lanes: Any, rows: Any, columns: Any) -> Any:
    """A tile of zeros in the array's dtype."""
    tile = Tile(array.dtype, lanes.literal_value, rows.literal_value, columns.literal_value)
    return tile(array, lanes, rows, columns), _constant(tile, lambda _: [0] * tile.lanes)


@intrinsic
def shape(typing: Any, tile: Any) -> Any:
    """(rows, columns, lanes)"""
    result = types.UniTuple(types.intp, 3)
    return result(tile), lambda context, *_: context.get_value_type(result)([*tile.grid, tile.lanes])


@intrinsic
def row_numbers(typing: Any, tile: Any) -> Any:
    result = Tile(types.int64, 1, tile.grid[0], 1)
    return result(tile), _constant(result, lambda number: [number])


@intrinsic
def column_numbers(typing: Any, tile: Any) -> Any:
    result = Tile(types.int64, 1, 1, tile.grid[1])
    return result(tile), _constant(result, lambda number: [number])


@intrinsic
def lane_numbers(typing: Any, tile: Any) -> Any:
    result = Tile(tile.dtype, tile.lanes)
    return result(tile), _constant(result, lambda _: list(range(tile.lanes)))


def _pointers(
    context: Any, builder: Any, signature: Any, values: Any, like: Tile, used: Any = None
) -> list[Any]:
    """For arguments (array, indices, ...), a pointer to a register of `like` at each index.

    Indices never wrap around. With Numba's bounds checks on, all the lanes in use are checked.
    """
    array = context.make_array(signature.args[0])(context, builder, values[0])
    pointers = []
    for register in _registers(
        context, builder, signature.args[1], values[1], Tile(types.int64, 1, *like.grid)
    ):
        index = _first(builder, register)
        if context.enable_boundscheck:
            for offset in (index.type(0), builder.sub(used or index.type(like.lanes), index.type(1))):
                cgutils.do_boundscheck(context, builder, builder.add(index, offset), array.nitems)
        kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), like.lanes)
        pointers.append(builder.bitcast(builder.gep(array.data, [index], inbounds=True), kind.as_pointer()))
    return pointers


def _generate_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    result, stored = signature.return_type, signature.args[0].dtype
    kind = ir.VectorType(context.get_data_type(stored), result.lanes)
    pointers = _pointers(context, builder, signature, values, result)
    registers = [builder.load(pointer, align=stored.bitwidth // 8, typ=kind) for pointer in pointers]
    if stored != result.dtype:
        registers = [builder.zext(register, ir.VectorType(ir.IntType(64), 1)) for register in registers]
    return cgutils.pack_array(builder, registers)


def _generate_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    tile = signature.args[2]
    registers = _registers(context, builder, tile, values[2], tile)
    for pointer, register in zip(
        _pointers(context, builder, signature, values, tile), registers, strict=True
    ):
        builder.store(register, pointer, align=tile.dtype.bitwidth // 8)
    return context.get_dummy_value()


def _grid(at: Any) -> tuple[int, int]:
    return at.grid if isinstance(at, Tile) else (1, 1)


@intrinsic
def load(typing: Any, array: Any, at: Any, like: Any) -> Any:
    """A register as wide as those of `like` from each index."""
    return Tile(array.dtype, like.lanes, *_grid(at))(array, at, like), _generate_load


@intrinsic
def pick(typing: Any, array: Any, at: Any) -> Any:
    """The one element at each index. Narrow integers, which must not be negative, become int64."""
    dtype = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype
    return Tile(dtype, 1, *_grid(at))(array, at), _generate_load


@intrinsic
def store(typing: Any, array: Any, at: Any, tile: Any) -> Any:
    return (types.none(array, at, tile), _generate_store) if array.dtype == tile.dtype else None


@intrinsic
def load_first(typing: Any, array: Any, at: Any, like: Any, count: Any) -> Any:
    """As `load`, but only the first `count` lanes are read. The others are 0."""
    result = Tile(array.dtype, like.lanes, *_grid(at))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result).element
        lanes = ir.VectorType(INT32, like.lanes)(list(range(like.lanes)))
        mask = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(values[3], INT32), like.lanes))
        registers = [
            _llvm(builder, f"masked.load.{_suffix(kind)}.p0", kind, pointer, INT32(1), mask, kind(None))
            for pointer in _pointers(context, builder, signature, values, result, used=values[3])
        ]
        return cgutils.pack_array(builder, registers)

    return result(array, at, like, types.int64), generate


def _prefetcher(in_bytes: bool) -> Any:
    """Start fetching the cache line at each index. Any index is safe: this is a hint, and reads nothing."""

    def fetch(typing: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(array)(context, builder, values[0]).data
            data = builder.bitcast(data, cgutils.voidptr_t) if in_bytes else data
            for index in _registers(context, builder, at, values[1], Tile(types.int64, 1, *_grid(at))):
                pointer = builder.bitcast(builder.gep(data, [_first(builder, index)]), cgutils.voidptr_t)
                _llvm(builder, "prefetch.p0", ir.VoidType(), pointer, INT32(0), SECOND_LEVEL, INT32(1))
            return context.get_dummy_value()

        return types.none(array, at), generate

    return intrinsic(fetch)


prefetch, prefetch_byte = _prefetcher(in_bytes=False), _prefetcher(in_bytes=True)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def halve(builder: Any, register: Any) -> Any:
        while half := register.type.count // 2:
            halves = _pick(builder, register, range(half)), _pick(builder, register, range(half, 2 * half))
            register = combine(builder, *halves)
        return register

    def reduce(typing: Any, tile: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            registers = _registers(context, builder, tile, values[0], tile)
            return cgutils.pack_array(builder, [halve(builder, register) for register in registers])

        return Tile(tile.dtype, 1, *tile.grid)(tile), generate

    return intrinsic(reduce)


sum_lanes = _across_lanes(_arithmetic("add"))
max_lanes = _across_lanes(_larger)


@intrinsic
def add_rows(typing: Any, start: Any, tile: Any) -> Any:
    """`start` plus each row of the tile in turn: one row."""
    result = Tile(tile.dtype, tile.lanes, 1, tile.grid[1])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals = _registers(context, builder, start, values[0], result)
        for number, register in enumerate(_registers(context, builder, tile, values[1], tile)):
            column = number % len(totals)
            totals[column] = builder.fadd(totals[column], register, flags=FUSE)
        return cgutils.pack_array(builder, totals)

    return result(start, tile), generate


def on_bits(emit: Callable[..., Any]) -> Any:
    """A function of one float tile, from `emit(builder, register, integer type, np.finfo)`."""

    def with_format(builder: Any, x: Any) -> Any:
        info = np.finfo(np.float32 if isinstance(x.type.element, ir.FloatType) else np.float64)
        return emit(builder, x, ir.VectorType(ir.IntType(info.bits), x.type.count), info)

    return intrinsic(lambda typing, tile: (tile(tile), _elementwise(with_format)))
