import pickle

import numpy as np
import pandas as pd
import pytest

import instan
from instan.errors import DataError
from instan.rethinking import quap

GROUPS = """
data { int N, J; array[N] int g; vector[N] y; }
parameters { vector[J] z; }
transformed parameters { vector[J] a = 10 * z; }
model { z ~ std_normal(); y ~ normal(a[g], 0.01); }
generated quantities { vector[J] sorted = sort_asc(a); vector[N] mu = a[g]; }
"""
MATRIX = """
data { int N, K; matrix[N, K] X; vector[N] y; matrix[1, K] spend; }
parameters { vector[K] b; }
model { y ~ normal(X * b, 0.01); }
generated quantities { vector[K] roas; for (k in 1:K) roas[k] = b[k] / spend[1, k]; }
"""
LEVELS = """
data { int N, J; array[N] int<lower=1, upper=J> g; vector[N] y; vector[J] u; }
parameters { real b; vector[J] a; }
model { a ~ normal(b * u, 0.01); for (n in 1:N) y[n] ~ normal(a[g[n]], 0.01); }
"""
ROWS = {"g": ["west", "east", "north", "west"], "y": [3.0, 1.0, 2.0, 3.0]}
U = pd.Series([1.5, 0.5, 1.0], ["west", "east", "north"])  # half of y
X = pd.DataFrame({"tv": [1.0, 0.0], "radio": [0.0, 1.0]})


def bind(code, data, **options):
    return instan.Model(code=code).bind(data, **options)


def draw(code, data, **options):
    return instan.Model(code=code).sample(data, seed=1, iter_sampling=100, chains=2, **options)


def means(fit, *cells):
    return pytest.approx([fit[cell].mean() for cell in cells], abs=0.02)


@pytest.fixture(scope="module")
def fit():
    return draw(GROUPS, pd.DataFrame(ROWS))


def test_text_is_an_index_whose_labels_reach_the_parameters(fit):
    assert means(fit, "a[east]", 'a["north"]', "a[3]", "10 * z[west]") == [1, 2, 3, 3]
    assert "a[west]" in str(fit)
    assert fit.posterior.data["J"] == 3
    assert set(fit.layout.axis_labels) == {"z", "a"}  # sorted[1] is no group's


def test_categories_keep_their_order_and_their_unused_labels():
    g = pd.Categorical(ROWS["g"], ["west", "south", "north", "east"])
    posterior = bind(GROUPS, ROWS | {"g": g})
    assert posterior.data["g"].tolist() == [1, 4, 3, 1]
    assert posterior.layout.labels()[:2] == ["z[west]", "z[south]"]


def test_numbers_stay_numbers():
    posterior = bind(GROUPS, ROWS | {"g": pd.Categorical([2, 3, 3, 2]), "J": 3})
    assert posterior.data["g"].tolist() == [2, 3, 3, 2]
    assert not posterior.layout.axis_labels
    years = X.set_axis(["2020", "2021"], axis=1)
    assert not bind(MATRIX, {"X": years, "y": [1, 2], "spend": [[1, 1]]}).layout.axis_labels


def test_columns_name_a_matrix_and_order_the_next():
    fit = draw(MATRIX, {"X": X, "y": [6, 8], "spend": pd.DataFrame({"radio": [4], "tv": [2]})})
    assert means(fit, "b[tv]", 'roas["tv"]', "roas[radio]", "roas[2]") == [6, 3, 2, 2]
    with pytest.raises(DataError, match=r"spend's columns.*lacks 'radio'; only it has 'web'"):
        bind(MATRIX, {"X": X, "y": [6, 8], "spend": pd.DataFrame({"web": [4], "tv": [2]})})


def test_a_file_serves_as_a_frame_does(tmp_path):
    X.to_csv(tmp_path / "x.csv", index=False)
    posterior = bind(MATRIX, [tmp_path / "x.csv", {"y": [6, 8], "spend": [[1, 1]]}])
    assert posterior.layout.labels()[:2] == ["b[tv]", "b[radio]"]


@pytest.mark.parametrize(
    ("declared", "use"),
    [
        ("vector[3] a;", "y ~ normal(a[g], 1);"),
        ("vector[3] a, b;", "y ~ normal((2 * a + b)[g], 1);"),
        (
            "vector[3] a, b;",
            "for (j in 1:3) { real m = a[j]; b[j] ~ normal(m, 1); } y ~ normal(b[g], 1);",
        ),
        ("array[3] real a;", "for (n in 1:N) { int j = g[n]; y[n] ~ normal(a[j], 1); }"),
        ("vector[3] a;", "for (j in g) a[j] ~ normal(0, 1);"),
        ("matrix[3, 2] a;", "y ~ normal(a[g, 1], 1);"),
        ("vector[max(g)] a;", "y ~ normal(a[g], 1);"),
    ],
)
def test_labels_follow_use_where_sizes_say_nothing(declared, use):
    code = f"""data {{ int N; array[N] int g; vector[N] y; }}
        parameters {{ {declared} vector[3] other; }} model {{ {use} other ~ std_normal(); }}"""
    labels = bind(code, ROWS).layout.axis_labels
    assert labels["a"][0] == ["east", "north", "west"]
    assert "other" not in labels


def test_two_indices_share_their_labels_unless_dims_part_them():
    code = """data { int N, J; array[N] int home, away; } parameters { vector[J] a, b; }
        model { a[home] ~ std_normal(); b[away] ~ std_normal(); }"""
    data = {"home": ["x", "y"], "away": ["z", "y"]}
    assert bind(code, data).data["away"].tolist() == [3, 2]
    parted = bind(code, data, dims={"a": ["host"], "b": ["guest"]})
    assert parted.layout.labels() == ["a[x]", "a[y]", "b[y]", "b[z]"]
    with pytest.raises(DataError, match="home holds labels and away numbers"):
        bind(code, data | {"away": [1, 2]})


def test_coords_label_numbers_and_order_text():
    coords = {"J": ["west", "east", "north"]}
    assert bind(GROUPS, ROWS, coords=coords).data["g"].tolist() == [1, 2, 3, 1]
    fit = draw(GROUPS, ROWS | {"g": [1, 2, 3, 1]}, coords=coords)
    assert means(fit, "a[west]", "a[east]") == [3, 1]
    ids = bind(GROUPS, ROWS | {"g": [372, 308, 310, 372]}, coords={"g": [308, 310, 372]})
    for each in (ids, pickle.loads(pickle.dumps(ids))):
        assert each.data["g"].tolist() == [3, 1, 2, 3]
        assert each.layout.labels()[0] == "z[308]"


@pytest.mark.parametrize(
    ("code", "data", "options", "words"),
    [
        (GROUPS, {"J": 4}, {}, "J is 4, but there are 3 labels in g"),
        (GROUPS, {"g": ["a", None, "b", "a"]}, {}, r"g\[2\] is missing"),
        (GROUPS, {"g": ["1", "2", "?", "1"]}, {}, "holds numbers, but also '[?]'"),
        (
            "data { int N; vector[N] u, v, w; }",
            {"u": U, "v": U.sort_index(), "w": [1, 2, 3]},
            {},
            "w could follow either",
        ),
        (GROUPS, {}, {"coords": {"J": ["east", "west"]}}, r"g\[3\] is 'north', which is not"),
        (GROUPS, {}, {"coords": {"county": ["a"]}}, "county, which is not a dimension"),
        (GROUPS, {}, {"coords": {"J": ["a", "a"]}}, "'a' twice"),
        (GROUPS, {}, {"dims": {"a": ["x", "y"]}}, "2 axes, but it has 1"),
        (LEVELS, {"u": [1, 2, 3]}, {}, "does not say which is whose"),
        (LEVELS, {"u": pd.Series([1, 2, 3])}, {}, "does not say which is whose"),
        (LEVELS, {"u": U.rename({"west": "West"})}, {}, "lacks 'west'; only it has 'West'"),
        (GROUPS.replace("a[g], 0", "a[g] + g[1], 0"), {}, {}, "depends on how its labels"),
        (GROUPS.replace("vector[J] z", "ordered[J] z"), {}, {}, "z rises from each label"),
        (GROUPS.replace("a[g]", "y"), {}, {}, "does not show what it indexes"),
        (
            """data { int N, K; array[N] int<lower=1, upper=K> g; }
            parameters { ordered[K - 1] c; vector[K] p; }
            model { g ~ ordered_logistic(rep_vector(0, N), c); p ~ std_normal(); }""",
            {},
            {},
            "depends on how its labels",
        ),
    ],
)
def test_what_would_be_a_guess_is_refused(code, data, options, words):
    with pytest.raises(DataError, match=words):
        bind(code, ROWS | data, **options)


def test_a_series_is_matched_by_label():
    assert means(draw(LEVELS, ROWS | {"u": U}), "b") == [2]
    numbered = ROWS | {"g": [3, 1, 2, 3], "u": U.set_axis(pd.Index([3, 1, 2], name="g"))}
    assert bind(LEVELS, numbered).data["u"].tolist() == [0.5, 1, 1.5]
    with pytest.raises(DataError, match="sort_index"):
        bind(LEVELS, numbered | {"u": U.set_axis([3, 1, 2])})


def test_series_with_no_name_in_common_go_by_position():
    scale = pd.Series({"b_tv": 1.0, "b_radio": 2.0})
    code = "data { int N, K; matrix[N, K] X; vector[K] scale; }"
    assert bind(code, {"X": X, "scale": scale}).data["scale"].tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:Do not trust")
@pytest.mark.parametrize("index", [U.index, pd.Index([1, 2, 3], name="g")])
def test_a_new_series_is_matched_to_numbered_groups(index, tmp_path):
    code = LEVELS.replace("normal(a[g[n]]", "normal(b * u[g[n]]")
    u = U.set_axis(index)
    draw(code, ROWS | {"g": [1, 2, 3, 1], "u": u}).save(tmp_path / "fit.nc")
    found = instan.load(tmp_path / "fit.nc").predict({"u": 2 * u[::-1]}, "mean")
    assert found.mean(axis=0) == pytest.approx([6, 2, 4, 6], abs=0.05)


@pytest.mark.parametrize(
    ("g", "index"), [(ROWS["g"], U.index), ([1, 2, 3, 1], pd.Index([1, 2, 3], name="g"))]
)
def test_a_new_series_is_matched_to_the_groups_of_a_formula(g, index):
    u = U.set_axis(index)
    fit = quap("y ~ dnorm(mu, 0.01), mu <- b * u[g], b ~ dnorm(0, 9)", ROWS | {"g": g, "u": u})
    found = fit.link({"g": g[:2], "u": 2 * u[::-1]})
    assert found.mean(axis=0) == pytest.approx([6, 2], abs=0.05)


def test_the_row_numbers_of_a_new_frame_are_not_groups():
    lines = "y ~ dnorm(mu, 0.01), mu <- b * u[g], b ~ dnorm(0, 9)"
    fit = quap(lines, ROWS | {"g": [1, 2, 3, 1], "u": U.to_numpy()})
    found = fit.link(pd.DataFrame({"g": [4, 5], "u": [7, 9]}, index=[2, 1]))
    assert found.mean(axis=0) == pytest.approx([14, 18], abs=0.05)


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_new_columns_are_matched_where_frames_give_no_labels():
    code = """data { int N, K; matrix[N, K] X, Z; vector[N] y; } parameters { vector[K] b; }
        model { y ~ normal((X + Z) * b, 0.01); }"""
    fit = draw(code, {"X": X, "Z": 0 * X.add_prefix("z_"), "y": [6, 8]})
    found = fit.predict({"X": 2 * X[["radio", "tv"]]}, "mean")
    assert found.mean(axis=0) == pytest.approx([12, 16], abs=0.05)


def test_rows_are_matched_by_their_names_but_not_by_their_numbers():
    code = "data { int N; vector[N] x, y; }"
    assert bind(code, {"x": U, "y": U.sort_index()}).data["y"].tolist() == U.tolist()
    shuffled = U.set_axis([2, 3, 1])
    assert bind(code, {"x": shuffled, "y": shuffled[::-1]}).data["y"].tolist() == [1, 0.5, 1.5]


@pytest.mark.parametrize(
    "lines",
    [
        "y ~ dnorm(b * u[g], 0.01)",
        "y ~ dnorm(a[g], 0.01)\n a[g] ~ dnorm(m, 0.01)\n m <- b * u",
        "y ~ dnorm(a[g], 0.01)\n vector[3]: a ~ dnorm(b * u, 0.01)",
    ],
)
@pytest.mark.parametrize("rows", [3, 4])
def test_a_formula_matches_a_series_by_label(lines, rows):
    formula, frame = f"{lines}\n b ~ dnorm(0, 10)", pd.DataFrame(ROWS)[:rows]
    assert quap(formula, [frame, {"u": U}]).coef["b"] == pytest.approx(2, abs=1e-3)
    ids = {"west": 30, "east": 10, "north": 20}
    by_id = [frame.assign(g=frame.g.map(ids).astype("category")), {"u": U.rename(ids)}]
    assert quap(formula, by_id).coef["b"] == pytest.approx(2, abs=1e-3)
    with pytest.raises(DataError, match="lacks 'west'"):
        quap(formula, [frame, {"u": U.rename({"west": "south"})}])


def test_initial_values_are_matched_by_label(fit):
    assert fit.posterior.unconstrain({"z": U}).tolist() == [0.5, 1, 1.5]


def test_labels_outlast_saving_pickling_and_extending(fit, tmp_path):
    fit.save(tmp_path / "fit")
    for twin in (instan.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert twin.posterior.labels == fit.posterior.labels
        assert means(twin.extend(10), "a[east]") == [1]
        assert not twin.posterior.model.bind({"g": [1], "y": [1], "J": 3}).layout.axis_labels
    assert fit.prior(20, seed=1).layout.labels()[0] == "z[east]"


def test_new_data_take_the_fitted_codes(fit):
    recode = fit.posterior.recode
    assert recode({"g": ["west", "north "]})[0]["g"].tolist() == [3, 2]
    with pytest.raises(DataError, match="g holds numbers"):
        recode({"g": [1, 2]}, new_groups=True)
    with pytest.raises(DataError, match="new_groups=True"):
        recode({"g": ["south"]})
    values, labels = recode(pd.DataFrame({"g": ["south", "east"]}), new_groups=True)
    assert (values["g"].tolist(), labels.coords["g"][3]) == ([4, 1], "south")
    posterior = bind(MATRIX, {"X": X, "y": [1, 2], "spend": [[1, 1]]})
    assert list(posterior.recode({"X": X[["radio", "tv"]]})[0]["X"]) == ["tv", "radio"]


def test_generated_quantities_match_a_previous_fit_by_label(fit):
    model, new = fit.posterior.model, {"g": ["west"], "y": [0]}
    with pytest.raises(DataError, match="z in the previous fit"):
        model.generate_quantities(new, fit)
    for coords in (fit.posterior.labels.coords, {"J": ["west", "north", "east"]}):
        mu = model.generate_quantities(new, fit, coords=coords)["mu"]
        np.testing.assert_allclose(mu[:, 0], fit["a[west]"])


SLOPES = """
data { int N, J, K; array[N] int g; vector[N] y; matrix[N, K] X; }
parameters { vector[J] a; matrix[J, K] b; real s; }
model {
  a ~ std_normal(); to_vector(b) ~ std_normal(); s ~ std_normal();
  for (n in 1:N) y[n] ~ normal(a[g[n]] + X[n] * b[g[n]]', 0.1);
}
generated quantities { matrix[K, K] square = b' * b; vector[J] c = 2 * a; }
"""


@pytest.fixture(scope="module")
def slopes():
    return draw(SLOPES, ROWS | {"X": pd.concat([X, X])}, max_treedepth=2, store=["square"])


def test_subscripts_mix_labels_numbers_and_ranges(slopes):
    b = slopes["b"]
    np.testing.assert_array_equal(slopes["b[north]"], b[:, 1])
    np.testing.assert_array_equal(slopes['b[:, "radio"]'], b[:, :, 1])
    np.testing.assert_array_equal(slopes["b[3, tv]"], b[:, 2, 0])
    np.testing.assert_array_equal(slopes["c[west]"], 2 * slopes["a[west]"])  # on demand
    assert slopes.summary(of="exp(a)").index[0] == "(exp(a))[east]"
    assert slopes.summary(of="sort_asc(a)").index[0] == "(sort_asc(a))[1]"


def test_a_long_frame_joins_on_shared_dimensions(slopes):
    frame = slopes.tidy("a", "b", "s", "c", "2 * a")
    assert list(frame) == ["chain__", "iter__", "draw__", "g", "K", "a", "b", "s", "c", "2 * a"]
    assert len(frame) == 200 * 3 * 2
    part = frame[(frame.g == "north") & (frame.K == "radio")]
    for name, cell in {"a": "a[2]", "b": "b[2,2]", "s": "s", "c": "c[2]", "2 * a": "c[2]"}.items():
        np.testing.assert_array_equal(part[name], slopes[cell])
    assert part.iloc[100, :3].tolist() == [2, 1, 101]
    assert list(slopes.tidy("square"))[3:5] == ["K", "K_2"]
    assert len(slopes.tidy("a", "square")) == 200 * 3 * 4


def test_arviz_gets_shared_dimensions_and_replicates(slopes):
    tree = slopes.to_arviz(posterior_predictive=True)
    drawn = tree["posterior"]
    assert (drawn["a"] + 9 * drawn["b"]).dims == ("chain", "draw", "g_dim", "K_dim")
    np.testing.assert_array_equal(drawn["a"].sel(g_dim="west").values.ravel(), slopes["a[3]"])
    assert list(tree["constant_data"]["X"]["K_dim"]) == ["tv", "radio"]
    reached = tree["sample_stats"]["reached_max_treedepth"].sum("draw")
    assert reached.values.tolist() == slopes.max_treedepths.tolist() != [0, 0]
    renamed = slopes.to_arviz(dims={"a": ["g"]}, coords={"g": ["e", "n", "w"]})["posterior"]
    assert renamed["b"].sel(g="w").shape == (2, 100, 2)


def test_replicates_line_up_with_the_observations(fit):
    tree = fit.to_arviz(posterior_predictive=True)
    errors = tree["posterior_predictive"]["y"] - tree["observed_data"]["y"]
    assert errors.dims == tree["log_likelihood"]["y"].dims == ("chain", "draw", "N_dim")
    assert 0.005 < errors.std() < 0.03


def test_a_formula_shares_its_dimensions():
    lines = "y ~ dnorm(a[g] + b[g] * x, 1)\n a[g] ~ dnorm(0, 1)\n b[g] ~ dnorm(0, 1)"
    fit = quap(lines, ROWS | {"x": [1, 2, 3, 4]})
    assert list(fit.tidy("a", "b"))[3:] == ["g", "a", "b"]
    drawn = fit.to_arviz(log_likelihood=False)["posterior"]
    assert (drawn["a"] + 9 * drawn["b"]).shape[2:] == (3,)
    assert fit.posterior.recode({"g": ["west"]})[0]["g"].tolist() == [3]


def test_calibration_names_its_ranks_by_label():
    code = GROUPS.replace("0.01", "1").partition("generated")[0]
    found = instan.sbc(instan.Model(code=code), ROWS, simulations=2, seed=1, iter_sampling=100)
    assert list(found.ranks) == ["z[east]", "z[north]", "z[west]"]


def test_frames_with_no_name_in_common_go_by_position():
    code = """data { int N, K; matrix[N, K] spend, views; } parameters { vector[K] b; }
    model { b ~ std_normal(); target += sum((spend + views) * b); }"""
    spend = pd.DataFrame({"spend_tv": [1.0], "spend_radio": [2.0]})
    views = pd.DataFrame({"views_tv": [10.0], "views_radio": [20.0]})
    posterior = instan.Model(code=code).bind({"spend": spend, "views": views})
    assert posterior.layout.labels() == ["b[1]", "b[2]"]
    assert posterior.log_density_gradient([0, 0])[1].tolist() == [11, 22]
