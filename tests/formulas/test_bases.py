"""Bases for curves, against SciPy, closed forms and the properties that define them."""

import numpy as np
import pytest
from scipy import interpolate
from scipy.spatial.distance import pdist

from instan.errors import DataError
from instan.formulas.brm.bases import thin_plate
from instan.formulas.brm.bases.distances import diameter
from instan.formulas.brm.bases.hilbert import HilbertBasis
from instan.formulas.brm.bases.margins import Factor, Margin
from instan.formulas.brm.bases.penalised import CubicSpline, PSpline
from instan.formulas.brm.bases.polynomials import Polynomial
from instan.formulas.brm.bases.smooths import s, t2
from instan.formulas.brm.bases.splines import BSpline, NaturalSpline
from instan.formulas.brm.bases.thin_plate import ThinPlate

RANDOM = np.random.default_rng(1)
X, Z, W = RANDOM.exponential(10, 120), RANDOM.uniform(size=120), RANDOM.normal(size=120)
G = Factor(np.arange(120) % 3, 3)
NEW = np.linspace(-5, X.max() + 5, 41)


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, atol=tolerance * max(np.abs(expected).max(), 1))


def spans(basis, columns):
    return np.allclose(basis @ np.linalg.lstsq(basis, columns)[0], columns, atol=1e-7)


def test_poly_is_orthonormal_and_keeps_its_polynomials_on_new_data():
    basis = Polynomial.fit(X, 4)
    found = basis.evaluate(X)
    close(found.T @ found, np.eye(4))
    close(found.sum(axis=0), np.zeros(4))
    for degree in range(1, 5):
        curve = np.polynomial.Polynomial.fit(X, found[:, degree - 1], degree)
        assert curve.coef[-1] > 0
        close(basis.evaluate(NEW)[:, degree - 1], curve(NEW))
    close(Polynomial.fit(X, 2, raw=True).evaluate(NEW), np.c_[NEW, NEW**2])


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_bs_is_scipys_with_knots_at_quantiles(degree):
    inner = np.quantile(X, [0.25, 0.5, 0.75])
    knots = np.r_[[X.min()] * (degree + 1), inner, [X.max()] * (degree + 1)]
    expected = interpolate.BSpline(knots, np.eye(degree + 4), degree)
    for points in (X, NEW):
        close(BSpline.fit(X, degree + 3, degree=degree).evaluate(points), expected(points)[:, 1:])
    close(BSpline.fit(X, knots=inner, degree=degree, intercept=True).evaluate(X), expected(X))


def test_bs_has_no_empty_column_where_values_tie_at_the_boundary():
    x = np.r_[np.zeros(50), 1:30]
    assert np.linalg.matrix_rank(np.c_[x**0, BSpline.fit(x, 5).evaluate(x)]) == 6


def test_ns_spans_the_natural_splines_and_is_straight_outside():
    basis = NaturalSpline.fit(X, 4)
    knots = np.quantile(X, np.linspace(0, 1, 5))
    natural = interpolate.CubicSpline(knots, np.eye(5), bc_type="natural")
    assert basis.evaluate(X).shape == (120, 4)
    assert spans(np.c_[X**0, basis.evaluate(X)], natural(X))
    close(np.diff(basis.evaluate(X.max() + np.array([-1e-3, 0, 1e-3])), 2, axis=0), 0)
    close(np.diff(basis.evaluate(X.max() + np.arange(4)), 2, axis=0), 0)


@pytest.mark.parametrize("cyclic", [False, True])
def test_cubic_splines_interpolate_and_penalise_their_squared_curvature(cyclic):
    basis = CubicSpline.fit(X, 7, None, cyclic, "x")
    values = np.random.default_rng(2).normal(size=7 - cyclic)
    kind = "periodic" if cyclic else "natural"
    curve = interpolate.CubicSpline(basis.knots, np.resize(values, 7), bc_type=kind)
    inside = NEW if cyclic else np.clip(NEW, X.min(), X.max())
    close(basis.evaluate(NEW[:, None]) @ values, curve(inside) + (NEW - inside) * curve(inside, 1))
    grid = np.linspace(X.min(), X.max(), 100_000)
    close(values @ basis.penalty @ values, np.trapezoid(curve(grid, 2) ** 2, grid), 1e-5)
    assert np.linalg.matrix_rank(basis.penalty) == basis.rank


def test_two_knots_are_the_ends_of_a_cycle():
    smooth = s({"z": Z}, "cc", knots={"z": [0, 1]})
    [[_, [found]]] = smooth.evaluate({"z": np.array([0, 1, 0.3, 2.3])})
    close(found[[0, 2]], found[[1, 3]])


def test_p_splines_add_up_to_one_and_leave_lines_free():
    basis = PSpline.fit(X, 8, (), None, "x")
    close(basis.evaluate(NEW[:, None]).sum(axis=1), 1)
    close(basis.penalty @ np.arange(8), 0)
    close(np.diff(basis.evaluate(NEW[:, None]) @ np.arange(8), 2), 0)


def test_a_full_thin_plate_basis_in_one_dimension_is_the_natural_spline():
    x, y = np.sort(Z[:12]), W[:12]
    basis, grid = ThinPlate.fit(x[:, None], 12, None, None, "x"), np.linspace(x[0], x[-1], 50_000)
    weights = np.linalg.solve(basis.evaluate(x[:, None]), y)
    curve = interpolate.CubicSpline(x, y, bc_type="natural")
    close(basis.evaluate(grid[:, None]) @ weights, curve(grid), 1e-6)
    close(weights @ basis.penalty @ weights, np.trapezoid(curve(grid, 2) ** 2, grid), 1e-4)


def test_a_full_thin_plate_basis_in_two_dimensions_is_scipys():
    points = np.c_[Z, W]
    basis = ThinPlate.fit(points[:30], 30, None, None, "z, w")
    weights = np.linalg.solve(basis.evaluate(points[:30]), X[:30])
    expected = interpolate.RBFInterpolator(points[:30], X[:30], kernel="thin_plate_spline")
    close(basis.evaluate(points) @ weights, expected(points), 1e-6)
    assert np.linalg.eigvalsh(basis.penalty)[3] > 0


def test_a_truncated_basis_uses_the_leading_eigenvectors():
    x = np.unique(Z)
    values, vectors = np.linalg.eigh(np.abs(x[:, None] - x) ** 3)
    weights = ThinPlate.fit(Z[:, None], 10, None, None, "z").weights
    assert spans(vectors[:, np.argsort(-np.abs(values))[:10]], weights)
    close(np.c_[x**0, x].T @ weights, 0)


def test_many_points_share_fewer_knots(monkeypatch):
    monkeypatch.setattr(thin_plate, "MOST_KNOTS", 40)
    basis = ThinPlate.fit(Z[:, None], None, None, None, "z")
    assert len(basis.knots) == 40
    assert np.linalg.lstsq(basis.evaluate(Z[:, None]), np.sin(6 * Z))[1] < 1e-2


@pytest.mark.parametrize(
    ("bs", "free", "penalised"),
    [("tp", 1, 8), ("cr", 1, 8), ("ps", 1, 8), ("cc", 0, 8), ("ts", 0, 9), ("cs", 0, 9)],
)
def test_a_smooth_is_centred_and_its_scaled_penalty_is_the_identity(bs, free, penalised):
    smooth = s({"x": X}, bs)
    [[line, [wiggles]]] = smooth.evaluate({"x": X})
    assert (line.shape[1], wiggles.shape[1]) == (free, penalised)
    close(np.c_[line, wiggles].sum(axis=0), 0)
    margin = Margin.fit({"x": X}, bs, None, (), {})
    scale = np.abs(margin.evaluate({"x": X})).sum(axis=1).max() ** 2
    penalty = margin.penalty * scale / np.abs(margin.penalty).sum(axis=0).max()
    both = np.c_[smooth.free, smooth.penalised[0]]
    close(both.T @ penalty @ both, np.diag([0] * free + [1] * penalised), 1e-7)
    if free:
        assert spans(np.c_[X**0, X], line)
        close(np.mean(line**2), np.mean(wiggles**2))
    close(smooth.evaluate({"x": X[:3]})[0].penalised[0], wiggles[:3])


@pytest.mark.parametrize("make", [s, t2])
def test_a_smooth_does_not_depend_on_the_origin_or_on_rounding(make):
    one, other = (
        make(columns, "cr" if make is t2 else "tp").evaluate(columns)[0]
        for columns in ({"z": Z, "w": W}, {"z": Z + 3, "w": W - 70})
    )
    close(np.hstack([one.free, *one.penalised]), np.hstack([other.free, *other.penalised]), 1e-6)


@pytest.mark.parametrize("axes", [1, 2])
def test_nor_does_it_on_an_even_grid_where_rounding_could_break_ties(axes):
    grid = np.indices([18] if axes == 1 else [9, 9]).reshape(axes, -1)
    rows = np.repeat(grid, 1 + np.arange(grid.shape[1]) // 5, axis=1)
    found = []
    for origin in (0, 0.1, 0.37, 5.3, 11.1):
        columns = dict(zip("xz", 0.3 * rows + origin, strict=False))
        [matrices] = s(columns).evaluate(columns)
        found.append(np.hstack([matrices.free, *matrices.penalised]))
        close(found[-1], found[0], 1e-6)


def test_by_gives_each_level_a_curve_or_scales_an_uncentred_one():
    [whole] = s({"x": X}).evaluate({"x": X})
    parts = s({"x": X}, by=G).evaluate({"x": X}, G)
    close(sum(part.penalised[0] for part in parts), whole.penalised[0])
    assert not parts[1].free[G.codes != 1].any()
    assert s({"x": X}, by=Factor(G.codes, 3, ordered=True)).levels == (1, 2)
    [scaled] = s({"x": X}, by=W).evaluate({"x": X}, W)
    assert spans(scaled.free, np.c_[W, W * X])


def test_t2_splits_the_products_of_its_margins_by_what_is_penalised():
    columns = {"x": X, "z": Z}
    [[free, penalised]] = t2(columns, k=[4, 5]).evaluate(columns)
    assert [each.shape[1] for each in penalised] == [2 * 3, 2 * 3, 2 * 2]
    assert spans(np.c_[X**0, free], np.c_[X, Z, X * Z])
    close(free.sum(axis=0), 0)
    x, z = (
        CubicSpline.fit(v, k, None, False, "v").evaluate(v[:, None]) for v, k in [(X, 4), (Z, 5)]
    )
    assert spans(np.c_[X**0, free, *penalised], (x[:, :, None] * z[:, None]).reshape(120, -1))
    assert len(t2(columns, full=True).penalised) == 5
    assert len(t2({**columns, "w": W}, k=[10, 3], d=[2, 1]).penalised) == 3


def test_re_is_an_indicator_and_fs_is_a_curve_for_each_category():
    [[free, [effects]]] = s({"g": G, "w": W}, "re").evaluate({"g": G, "w": W})
    assert not free.size
    close(np.abs(effects), np.abs(G.indicators() * W[:, None]) / np.abs(W).max())
    [[free, penalised]] = s({"x": X, "g": G}, "fs", k=5).evaluate({"x": X, "g": G})
    assert [each.shape[1] for each in (free, *penalised)] == [0, 9, 3, 3]
    assert spans(np.hstack(penalised[1:]), np.c_[G.indicators(), G.indicators() * X[:, None]])


@pytest.mark.parametrize("points", [X[:, None], np.c_[Z, W]])
def test_the_hilbert_basis_gives_back_the_kernel(points):
    basis, length = HilbertBasis.fit(points, 30), 0.15
    close(basis.scale, pdist(points).max())
    spectrum = np.exp(-0.5 * length**2 * (basis.frequencies**2).sum(axis=1))
    spectrum *= (2 * np.pi * length**2) ** (points.shape[1] / 2)
    values = basis.evaluate(points)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) / basis.scale
    close(values * spectrum @ values.T, np.exp(-0.5 * (gaps / length) ** 2), 1e-3)


def test_the_diameter_is_the_greatest_distance():
    for seed in range(20):
        points = np.random.default_rng(seed).exponential(size=(50, 3))
        close(diameter(points), pdist(points).max())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: s({"age": X.round() % 5}), "age has k = 10 .* only 5 distinct .* k = 5 or less"),
        (lambda: s({"g": G}), "g holds categories.* by = g"),
        (lambda: s({"x": X}, "ad"), 'bs = "ad"'),
        (lambda: s({"x": X, "z": Z}, "cr"), r"Use t2\(x, z\)"),
        (lambda: s({"x": X}, "cr", knots={"x": [1, 2, 3]}), "Give 10 knots, or k = 3"),
        (lambda: s({"x": X}, "ps", knots={"x": [1, 2]}), "enclose"),
        (lambda: s({"x": X, "z": Z}, "fs"), "one factor"),
        (lambda: s({"x": X * np.inf}), "x in a smooth must be finite"),
        (lambda: t2({"x": X, "z": Z}, k=[3, 4, 5]), "2 margins"),
        (lambda: Polynomial.fit(X > 5, 2, name="old"), "old has 2"),
        (lambda: BSpline.fit(0 * X, name="age"), "Does age vary"),
        (lambda: HilbertBasis.fit(np.ones((5, 1)), 5, name="t"), "distinct values of t"),
    ],
)
def test_what_cannot_be_built_is_explained(make, message):
    with pytest.raises(DataError, match=message):
        make()
