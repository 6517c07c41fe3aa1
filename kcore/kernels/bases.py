"""SciPy's radial basis functions and scikit-learn's shapes of density, written as kernels."""

from kcore._graph import ops
from kcore._graph.codes import Op
from kcore._graph.nodes import Node
from kcore._graph.terms import SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.parameters import Flag, Parameter
from kcore.kernels.metrics import OfDifferences


class RadialBasis(OfDifferences):
    """With SciPy's sign, which makes it conditionally positive definite."""

    name = Parameter("thin_plate_spline")

    def _formula(self, vectors: Vectors) -> Node:
        square = vectors.leaf(SQUARED)
        distance, raised = ops.sqrt(square), ops.affine(square, 1, 1)
        return {
            "linear": ops.affine(distance, -1),
            "thin_plate_spline": ops.affine(ops.multiply(square, ops.log(ops.affine(square, 1, 1e-300))), 0.5),
            "cubic": ops.multiply(square, distance),
            "quintic": ops.affine(ops.multiply(ops.multiply(square, square), distance), -1),
            "multiquadric": ops.affine(ops.sqrt(raised), -1),
            "inverse_multiquadric": ops.divide(ops.constant(1), ops.sqrt(raised)),
            "inverse_quadratic": ops.divide(ops.constant(1), raised),
            "gaussian": ops.decay(square, 1),
        }[self.name]


class DensityShape(OfDifferences):
    """A shape that multipoles sum, which "tophat" is not. It is 1 at a distance of 0.

    If it `is_on_sphere`, the rows are unit vectors and the distance is their angle.
    """

    name = Parameter("gaussian")
    bandwidth = Parameter(1.0)
    is_on_sphere = Flag(default=False)

    def _formula(self, vectors: Vectors) -> Node:
        square: Node = vectors.leaf(SQUARED)
        distance, inverse = ops.ieee_root(square), 1 / self.bandwidth
        if self.is_on_sphere:
            distance = ops.affine(ops.apply(Op.ANGLE, (distance, ops.sqrt(ops.affine(square, -1, 4)))), 2)
            square = ops.multiply(distance, distance)
        is_inside = ops.less(distance, ops.constant(self.bandwidth))
        return {
            "gaussian": ops.decay(square, inverse**2 / 2),
            "exponential": ops.decay(distance, inverse),
            "epanechnikov": ops.ramp(square, inverse**2),
            "linear": ops.ramp(distance, inverse),
            "cosine": ops.keep(is_inside, ops.cospi(distance, inverse / 2)),
        }[self.name]
