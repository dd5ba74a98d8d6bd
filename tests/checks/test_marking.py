"""Keys and marks, against a posterior that is known exactly: Beta(7, 4)."""

import json

import pytest
from scipy import stats

import instan
from instan.cli.commands import main

GLOBE = "water ~ dbinom(9, p), p ~ dunif(0, 1)"
EXACT = stats.beta(7, 4)
TRUTH = {
    "mean(p)": EXACT.mean(),
    "sd(p)": EXACT.std(),
    "median(p)": EXACT.median(),
    "quantile(p, 0.05)": EXACT.ppf(0.05),
    "P(p > 0.5)": EXACT.sf(0.5),
    "mean(p / (1 - p))": 7 / 3,
}


def globe(seed, water=6, **options):
    return instan.ulam(GLOBE, {"water": water}, seed=seed, **options)


@pytest.fixture(scope="module")
def key():
    return instan.make_key({asked: asked for asked in TRUTH}, globe(1, iter_sampling=10_000))


def kinds(answers, key, fit=None):
    return [instan.mark(answers, key, fit)[name].kind for name in answers]


def answers_of(fit):
    return {x: y.value for x, y in instan.make_key({x: x for x in TRUTH}, fit).solutions.items()}


def test_a_key_holds_the_exact_values_and_the_errors_of_one_draw(key):
    for asked, truth in TRUTH.items():
        assert abs(key.solutions[asked].value - truth) < 4.5 * key.solutions[asked].mcse
    spreads = {
        "mean(p)": EXACT.std(),
        "sd(p)": EXACT.std() * (EXACT.stats("k") + 2) ** 0.5 / 2,
        "quantile(p, 0.05)": (0.05 * 0.95) ** 0.5 / EXACT.pdf(EXACT.ppf(0.05)),
    }
    for asked, spread in spreads.items():
        assert key.solutions[asked].spread == pytest.approx(spread, rel=0.15)


@pytest.mark.parametrize("seed", range(2, 7))
def test_another_right_run_agrees_and_a_wrong_one_does_not(key, seed):
    fit = globe(seed)
    answers = answers_of(fit)
    assert set(kinds(answers, key)) == set(kinds(answers, key, fit)) == {"digits"}
    wrong = globe(seed, water=5)
    answers = {x: y for x, y in answers_of(wrong).items() if x != "sd(p)"}
    assert set(kinds(answers, key, wrong)) == {"wrong"}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        *((x, "right") for x in (0.64, "0.64", ".6", "64%", "0.636 ± 0.0002", " 6.4E-1 ")),
        *((x, "digits") for x in (0.636, "0.6400", (0.64, 0.02))),
        *((x, "wrong") for x in (0.75, "0.60", "−0.64", (0.9, 100), 64)),
        *((x, "unread") for x in ("0,64", "about 0.64", float("nan"), [0.64], "1e999")),
        (1, "coarse"),
        ("", "missing"),
    ],
)
def test_each_way_to_write_an_answer(key, answer, kind):
    assert kinds({"mean(p)": answer}, key) == [kind]


def test_a_printed_probability_is_right(key):
    chance = globe(2).probability("p > 0.5")
    assert kinds({"P(p > 0.5)": chance}, key) == ["right"]


def test_exact_values_and_words():
    key = instan.make_key({"a": 1 / 3, "b": 1234, "c": "Partial pooling", "d": (-120.4, 0.2)})
    assert kinds({"a": 0.33, "b": 1200, "c": "partial  POOLING", "d": -120}, key) == ["right"] * 4
    assert kinds({"a": 0.34, "b": 1235, "c": "pooling", "d": -125}, key) == ["wrong"] * 4
    assert kinds({"a": 0, "b": 1000}, key) == ["coarse"] * 2
    assert kinds({"a": 0.333333}, key) == ["right"]


def test_nothing_shows_a_value(key, tmp_path):
    key.save(tmp_path / "key.json")
    shown = f"{key} {instan.mark(dict.fromkeys(TRUTH, 0.2), key)}"
    for text in (shown, (tmp_path / "key.json").read_text()):
        assert not any(f"{each.value:.6f}"[:4] in text for each in key.solutions.values())
    above, below = (instan.mark({"mean(p)": x}, key)["mean(p)"] for x in (0.9, 0.1))
    assert above == below


@pytest.mark.parametrize(
    ("questions", "words"),
    [
        ({"a": "mean(q)"}, "In a: The fit has no q"),
        ({"a": "mode(p)"}, "is none of mean"),
        ({"a": "quantile(p)"}, "needs a probability"),
        ({"a": "mean(__import__('os').getcwd())"}, "In a"),
        ({"a": "0,5"}, "decimal point"),
        ({"a": 1, "A": 2}, "more than case"),
    ],
)
def test_a_faulty_question_is_named(questions, words):
    with pytest.raises(instan.InstanError, match=words):
        instan.make_key(questions, globe(1))


def test_an_untrusted_reference_is_refused():
    with pytest.warns(instan.InstanWarning):
        short = globe(1, iter_sampling=20)
    with pytest.raises(instan.CheckError, match="can be trusted"):
        instan.make_key({"a": "mean(p)"}, short)


@pytest.mark.parametrize("content", ["a = 1", "[]", json.dumps({"format": "instan key"})])
def test_another_file_is_no_key(tmp_path, content):
    (tmp_path / "key.json").write_text(content)
    with pytest.raises(instan.DataError, match="is not a key"):
        instan.mark({}, tmp_path / "key.json")


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    globe(1).save("six.instan")
    globe(1, water=3).save("three.instan")
    (tmp_path / "q.txt").write_text("# Globe\n1a = six: mean(p)\n\n1b = three: P(p <= 0.5)\n")
    assert main(["key", "q.txt", "--fit", "six.instan", "--fit", "three.instan"]) == 0
    (tmp_path / "a.txt").write_bytes("1A = 0.64  # the mean\r\n1b=0.83\r\n".encode("utf-8-sig"))
    assert main(["mark", "a.txt", "key.json"]) == 0
    assert "2 of 2 are right." in capsys.readouterr().out
    for text, words in [("1a = 0.2", "0 of 2"), ("1c = 1", "no question 1c"), ("1a 3", "Line 1")]:
        (tmp_path / "a.txt").write_text(text)
        assert main(["mark", "a.txt", "key.json"]) == 1
        assert words in "".join(capsys.readouterr())
