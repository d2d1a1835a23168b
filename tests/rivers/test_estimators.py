"""Models as river estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import anomaly, checks, compose, datasets, evaluate, linear_model, metrics, time_series

import streamplg as sp
from streamplg.errors import DataError, ModelError
from tests.models import KINDS, data, model_of, plant


@pytest.fixture(params=[*KINDS, "river"])
def build(request):
    if request.param == "river":
        return lambda p, l: sp.RiverPSIM(linear_model.LinearRegression(), p, l, horizon=2)
    return lambda p, l: model_of(request.param, p, l)


def rows(ticks, p=2, l=1, **options):
    names = [f"y{i + 1}" for i in range(p)] + [f"u{i + 1}" for i in range(l)]
    values = np.hstack(data(ticks, p, l, **options)).tolist()
    first, *later = (dict(zip(names, row, strict=True)) for row in values)
    return [first] + [{k: v for k, v in x.items() if v == v} for x in later]


@pytest.mark.parametrize(("p", "l"), [(1, 0), (1, 1), (2, 2)])
def test_a_forecaster_equals_its_filter(build, p, l):
    expected = build(p, l).filter().run(*data(130, p, l), 3).mean
    forecaster, xs = sp.RiverForecaster(build(p, l)), rows(130, p, l)
    for t, x in enumerate(xs[:-3]):
        forecaster.learn_one(x if p > 1 else x.get("y1"), x)
        forecast = forecaster.forecast(3, xs[t + 1 : t + 4])
        values = [[each] if p == 1 else [each["y1"], each["y2"]] for each in forecast]
        assert_array_equal(values, expected[t])


def test_an_action_first_shows_one_tick_later():
    adder = sp.CPLG.from_lds(1.0, 1.0, 1.0, 1e-9, 1e-9)
    forecaster = sp.RiverForecaster(adder, actions="flow")
    forecaster.learn_one(0.0, {"flow": 1.0, "ignored": "text"})
    assert_allclose(forecaster.forecast(3), [1, 2, 3])
    assert_allclose(forecaster.forecast(3, [{"flow": 10.0}, None, {"flow": 99.0}]), [1, 11, 21])


@pytest.mark.filterwarnings("ignore:`time_series.evaluate` is deprecated")
@pytest.mark.parametrize("run", [time_series.evaluate, evaluate.evaluate])
def test_it_beats_the_mean_of_a_real_flow_under_rivers_evaluation(run):
    flow = list(datasets.WaterFlow())
    result = run(flow, sp.RiverForecaster(sp.PSIM()), metrics.MAE(), horizon=3)
    values = np.array([y for _, y in flow])
    assert result.get()[0] < np.abs(values - values.mean()).mean()


def test_a_forecaster_ends_a_pipeline():
    model = model_of("cplg", 1, 1)
    pipeline = compose.Renamer({"valve": "u1"}) | sp.RiverForecaster(model)
    pipeline.learn_one({"valve": 2.0}, 1.0)
    f = model.filter()
    f.step(1.0, 2.0)
    assert pipeline.forecast(2, [{"valve": 5.0}] * 2) == f.forecast(2, [5.0]).mean[:, 0].tolist()


def test_a_score_is_the_filters_and_changes_nothing(build):
    detector, f = sp.RiverDetector(build(2, 1)), build(2, 1).filter(robust=True)
    for x in rows(300):
        warming, score = f.warming, f.step([x.get("y1"), x.get("y2")], x["u1"])
        detector.score_one({"y1": 1e6, "y2": 0.0, "u1": 5.0})
        assert detector.score_one(x) == pytest.approx(0.0 if warming else score)
        detector.learn_one(x)
    before = pickle.dumps(detector)
    assert detector.score_one({"y1": 1e6}) > 1000
    assert pickle.dumps(detector) == before


def test_a_score_counts_a_direct_term():
    model = sp.CPLG.from_lds(**plant(1, 1), D=5.0)
    detector, f = sp.RiverDetector(model, robust=False), model.filter()
    for x in rows(20, 1, missing=0):
        assert detector.score_one(x) == pytest.approx(f.step(x["y1"], x["u1"]))
        detector.learn_one(x)


def test_a_quantile_filter_in_a_pipeline_finds_a_spike(build):
    gate = anomaly.QuantileFilter(sp.RiverDetector(build(2, 1)), 0.99, False)
    pipeline, xs, scores = compose.Discard("note") | gate, rows(400), []
    xs[350]["y1"] = 500.0
    for x in xs:
        scores.append(pipeline.score_one(x | {"note": "text"}))
        pipeline.learn_one(x | {"note": "text"})
    assert np.argmax(scores) == 350
    assert gate.classify(scores[350])
    assert max(scores[351:]) < 6


def test_a_filter_inside_a_pipeline_holds_back_the_anomalies_alone():
    class Counter(linear_model.LinearRegression):
        count = 0

        def learn_one(self, x, y):
            self.count += 1

    xs = rows(200, missing=0)
    xs[150]["y1"] = 500.0
    gate = anomaly.ThresholdFilter(sp.RiverDetector(model_of("cplg")), 5, False)
    pipeline = gate | Counter()
    for x in xs:
        pipeline.learn_one(x, 0.0)
    assert pipeline[-1].count == 199


@pytest.mark.parametrize("kind", [sp.RiverForecaster, sp.RiverDetector])
def test_a_clone_starts_again_and_a_pickle_goes_on(build, kind):
    original = kind(build(2, 0), robust=False)
    for x in rows(50, 2, 0):
        original.learn_one(x)
    clone, copy = original.clone(), pickle.loads(pickle.dumps(original))
    assert clone.options == {"robust": False}
    for x in rows(5, 2, 0):
        for each in (original, copy):
            each.learn_one(x)
    assert_array_equal(copy.filter.forecast(2).mean, original.filter.forecast(2).mean)
    assert_array_equal(clone.filter.forecast(2).mean, build(2, 0).filter().forecast(2).mean)


@pytest.mark.parametrize("kind", [sp.RiverForecaster, sp.RiverDetector])
def test_rivers_own_checks(build, kind, monkeypatch):
    if kind is sp.RiverForecaster:
        estimator = kind(build(1, 0))
    else:
        estimator = kind(build(2, 1), ["a", "b"], ["c"])
    # river's own streams need scikit-learn and a download. Its checks drop up to three keys.
    stream = [(dict(zip("abc", x.values(), strict=True)), x["y1"]) for x in rows(40, missing=0)]
    monkeypatch.setattr(checks, "_yield_datasets", lambda model, scale=1: [stream])
    ran = set()
    for check in checks.yield_checks(estimator):
        if check.__name__ != "check_roc_auc":
            check(estimator.clone())
            ran.add(check.__name__)
    assert {"check_learn_one", "check_repr_roundtrips_clone"} <= ran


def test_mistakes_are_named():
    model = model_of("cplg", 1, 1)
    with pytest.raises(DataError, match=r"actions \['u1'\] are not among the keys \['heater'\]"):
        sp.RiverForecaster(model).learn_one(1.0, {"heater": 1.0})
    with pytest.raises(DataError, match="not among the keys"):
        sp.RiverForecaster(model).forecast(1, [{"heater": 1.0}])
    with pytest.raises(DataError, match="not among the keys"):
        sp.RiverDetector(model).score_one({"temperature": 1.0, "u1": 0.0})
    with pytest.raises(DataError, match="xs has 1 items"):
        sp.RiverForecaster(model).forecast(2, [{"u1": 1.0}])
    with pytest.raises(DataError, match="must be within"):
        sp.RiverDetector(model).score_one({"y1": np.inf, "u1": 0.0})
    with pytest.raises(ModelError, match="takes 1 actions"):
        sp.RiverForecaster(model, actions=["a", "b"])
    with pytest.raises(ModelError, match="must be a cPLG or a PSIM"):
        sp.RiverForecaster(model.filter())


def test_river_is_imported_only_when_used():
    code = (
        "import sys, streamplg as sp; sp.PSIM, sp.CPLG, sp.fit; assert 'river' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
