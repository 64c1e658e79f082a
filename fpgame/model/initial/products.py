"""Shapes whose states are independent of one another."""

from abc import abstractmethod
from collections.abc import Sequence
from math import comb
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.geometry.mesh import lattice
from fpgame.model.initial.base import (
    InitialDensity,
    Nodes,
    legendre_rule,
    per_action,
    sobol,
    tensor_product,
)
from fpgame.section import Number, Positive, listed

GAUSSIAN_CUT = 5.0
"""A Gaussian ends this many standard deviations from its centre."""


class Product(InitialDensity):
    """A product of one law for each action, given on `bounds` scaled to the unit cube."""

    center: Annotated[tuple[Number, ...], listed]

    @abstractmethod
    def _pdf(self, unit: Floats) -> Floats: ...

    @abstractmethod
    def _cdf(self, unit: Floats) -> Floats: ...

    @abstractmethod
    def _quantile(self, probability: Floats) -> Floats: ...

    def _to_unit(self, states: Floats) -> Floats:
        lower, upper = self.bounds
        return (states - lower) / (upper - lower)

    def _from_unit(self, unit: Floats) -> Floats:
        lower, upper = self.bounds
        unit *= upper - lower  # In place, since this may be a hundred million agents.
        unit += lower
        return unit

    def density(self, states: Floats) -> Floats:
        lower, upper = self.bounds
        unit = self._to_unit(states)
        factors = self._pdf(unit.clip(0, 1)) * ((unit >= 0) & (unit <= 1)) / (upper - lower)
        return np.asarray(factors.prod(axis=-1))

    def cell_masses(self, edges: Sequence[Floats]) -> Floats:
        below = [self._cdf(self._to_unit(along[:, None]).clip(0, 1)) for along in edges]
        return tensor_product([np.diff(cdf[:, k]).clip(min=0) for k, cdf in enumerate(below)])

    def sample(self, generator: np.random.Generator, count: int) -> Floats:
        return self._from_unit(self._quantile(generator.random((count, self.action_count))))

    def scatter(self, count: int, seed: int) -> Nodes:
        unit = self._quantile(sobol(count, self.action_count, seed))
        return self._from_unit(unit), np.full(count, 1 / count)

    def quadrature(self, order: int) -> Nodes:
        # Golub–Welsch: the nodes are the eigenvalues of multiplication by x, in the polynomials
        # that are orthonormal under the law. Those come from a QR factorisation on a finer rule.
        fine, fine_weights = legendre_rule(order + 40)
        measures = fine_weights[:, None] * self._pdf(np.tile(fine[:, None], self.action_count))
        basis = np.polynomial.legendre.legvander(2 * fine - 1, order - 1)
        polynomials = np.linalg.qr(np.sqrt(measures.T)[:, :, None] * basis).Q
        nodes, vectors = np.linalg.eigh(polynomials.mT @ (fine[:, None] * polynomials))
        weights = (np.sqrt(measures.T)[:, None] @ polynomials @ vectors)[:, 0] ** 2
        product = tensor_product(list(weights))
        return self._from_unit(lattice(list(nodes))), product / product.sum()

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        lower, upper = self.bounds
        if np.any(upper - lower < 1e-9 * np.maximum(upper, -lower)):
            raise InputError('is too narrow to tell from a point; use shape = "point"')
        return self


class BetaBox(Product):
    """A symmetric Beta law on `center` ± `half_width`."""

    half_width: Annotated[tuple[Positive, ...], listed]
    _exponent: ClassVar[int]

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        half_width = per_action(self.half_width, len(self.center), "half_width")
        return np.array(self.center) - half_width, np.array(self.center) + half_width

    def _pdf(self, unit: Floats) -> Floats:
        k = self._exponent
        return k * comb(2 * k - 1, k) * (unit * (1 - unit)) ** (k - 1)

    def _cdf(self, unit: Floats) -> Floats:
        # This is the law of the median of n uniform draws, so at least k of them lie below.
        k, n = self._exponent, 2 * self._exponent - 1
        return np.asarray(
            sum(comb(n, j) * unit**j * (1 - unit) ** (n - j) for j in range(k, n + 1))
        )

    def _quantile(self, probability: Floats) -> Floats:
        from scipy.special import betaincinv

        return np.asarray(betaincinv(self._exponent, self._exponent, probability))

    def sample(self, generator: np.random.Generator, count: int) -> Floats:
        size = (count, self.action_count)
        return self._from_unit(generator.beta(self._exponent, self._exponent, size))

    def non_negative(self) -> Self:
        if min(self.center) <= 0:
            raise InputError("should be positive under proportional choice; raise it", "center")
        if np.any(self.bounds[0] < 0):
            mend = f"keep it at or below center = {list(self.center)}"
            raise InputError(f"reaches below zero, which this rule forbids; {mend}", "half_width")
        return self


class Bump(BetaBox):
    """The smooth bump Π (315/256) (1 − z²)⁴ / half_width, where z = (s − center)/half_width."""

    shape: Literal["bump"] = "bump"
    _exponent: ClassVar[int] = 5


class Uniform(BetaBox):
    """A constant density on `center` ± `half_width`."""

    shape: Literal["uniform"] = "uniform"
    _exponent: ClassVar[int] = 1


class Gaussian(Product):
    """Independent normal laws, cut off at five standard deviations."""

    shape: Literal["gaussian"] = "gaussian"
    std: Annotated[tuple[Positive, ...], listed]
    _floor: ClassVar[float] = -np.inf

    def non_negative(self) -> "Gaussian":
        if min(self.center) < 0:
            raise InputError("is negative, which proportional choice forbids; raise it", "center")
        return GaussianCutAtAxes(**self.table())

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        reach = GAUSSIAN_CUT * per_action(self.std, len(self.center), "std")
        return np.maximum(np.array(self.center) - reach, self._floor), np.array(self.center) + reach

    def _cuts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The lower cut and the span in standard deviations, the mass cut below, the mass kept."""
        from scipy.special import ndtr

        first = np.maximum((self._floor - np.array(self.center)) / self.std, -GAUSSIAN_CUT)
        return first, GAUSSIAN_CUT - first, ndtr(first), ndtr(GAUSSIAN_CUT) - ndtr(first)

    def _pdf(self, unit: Floats) -> Floats:
        first, span, _, kept = self._cuts()
        scores = first + span * unit
        return np.asarray(np.exp(-(scores**2) / 2) * span / kept / (2 * np.pi) ** 0.5)

    def _cdf(self, unit: Floats) -> Floats:
        from scipy.special import ndtr

        first, span, below, kept = self._cuts()
        return np.asarray((ndtr(first + span * unit) - below) / kept)

    def _quantile(self, probability: Floats) -> Floats:
        from scipy.special import ndtri

        first, span, below, kept = self._cuts()
        return np.asarray((ndtri(below + kept * probability) - first) / span).clip(0, 1)


class GaussianCutAtAxes(Gaussian):
    """What a `Gaussian` becomes for learners whose states cannot be negative."""

    _floor: ClassVar[float] = 0.0
