"""Find the parts of an expression whose last bit can decide a comparison, and so must be NumPy's own."""

from enum import IntEnum
from functools import cache

from kcore.kernels.formula.expression import COMPARISONS, Expression

#: The signs of their operands give their sign: always, and if no operand is negative.
_PRODUCTS = {"multiply", "divide", "power", "abs", "prod", "keep"}
_SUMS = {"add", "sum", "max", "maximum", "minimum"}
#: The core's have NumPy's sign, given NumPy's own operand.
_WAVES = {"sin", "cos"}


class _Need(IntEnum):
    """How much of a part must be exact."""

    NOTHING, SIGN, VALUE = range(3)


def exact_parts(root: Expression) -> frozenset[Expression]:
    """Return those parts, and their mirror images.

    They are exact wherever they occur, so that a branch of np.where sees the very numbers that its condition tested.
    """
    found: set[Expression] = set()

    @cache
    def visit(part: Expression, need: _Need) -> None:
        has_sure_sign = part.name in _PRODUCTS | _WAVES or (part.name in _SUMS and part.is_non_negative)
        if need is _Need.SIGN and not has_sure_sign:
            need = _Need.VALUE
        if need is _Need.VALUE:
            found.update((part, part.mirrored))
        for operand, own in zip(part.operands, _needs_of_operands(part, need), strict=True):
            visit(operand, own)

    visit(root, _Need.NOTHING)
    return frozenset(found)


def _needs_of_operands(part: Expression, need: _Need) -> list[_Need]:
    if part.name in COMPARISONS:
        return [_Need.SIGN if any(operand.constant == 0 for operand in part.operands) else _Need.VALUE] * 2
    if part.name in _WAVES and need is _Need.SIGN:
        return [_Need.VALUE]
    if part.name == "keep":
        return [_Need.SIGN, need]
    if part.name == "power" and not part.operands[0].is_non_negative:  # whether the exponent is whole decides the sign
        return [need, _Need.VALUE]
    return [need] * len(part.operands)
