import numpy as np
import pytest
from scipy.signal import lfilter

from streamplg.errors import DataError, FitError
from streamplg.fitting import evaluate, fit
from streamplg.records import Record
from tests.fitting.plants import Plant, excess, first_order, random_plant, steady_gain, with_gaps


def radius(model):
    return np.abs(np.linalg.eigvals(model.lds.A)).max()


def forecasts(model, record):
    return model.filter().run(record.y, record.u, 5)


@pytest.mark.parametrize(("n", "p", "l"), [(1, 1, 1), (2, 1, 0), (4, 1, 1), (6, 3, 2), (2, 4, 1)])
@pytest.mark.parametrize("given", [False, True])
def test_forecasts_are_as_good_as_the_true_filters(n, p, l, given):
    plant = random_plant(n, p, l, seed=n)
    model = fit(plant.log(5000), n if given else None)
    assert excess(model, plant, plant.log(3000, seed=1)) < 1.015
    assert model.order == n if given else model.order <= n + 2


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_gaps_bias_neither_forecasts_nor_intervals(share):
    plant = random_plant(3, 2, seed=3)
    model, fresh = fit(with_gaps(plant.log(6000), share), 3), plant.log(4000, seed=1)
    assert excess(model, plant, fresh) < 1.02
    np.testing.assert_allclose(evaluate(model, fresh).coverage, 0.9, atol=0.03)


def test_a_long_outage_is_cut_out():
    plant = random_plant(2)
    log = plant.log(5000)
    log.y[:40] = log.y[1000:3000] = log.y[-40:] = np.nan
    assert excess(fit(log), plant, plant.log(2000, seed=1)) < 1.01


def test_nan_in_u_is_the_held_action():
    steps = np.repeat(np.random.default_rng(0).standard_normal(200), 5)
    log = random_plant(2).log(1000, u=steps)
    sparse = Record(log.y, np.where(np.arange(1000) % 5, np.nan, steps))
    np.testing.assert_array_equal(fit(sparse, 2).lds.B, fit(log, 2).lds.B)


def test_many_short_records():
    plant = random_plant(2)
    logs = [plant.log(15, seed, start=3.0) for seed in range(400)]
    assert excess(fit(logs), plant, plant.log(2000, seed=999)) < 1.02


def test_the_gain_is_right_under_a_controller_that_reacts_within_the_tick():
    logs = (first_order(0.9, 0.2).log(10_000, seed, gain=2.0, dither=0.3) for seed in range(4))
    models = [fit(log) for log in logs]
    assert np.mean([steady_gain(model) for model in models]) == pytest.approx(2.0, rel=0.1)
    assert not any(model.unknown_effects for model in models)


def test_an_unstable_plant_under_feedback_stays_unstable():
    assert radius(fit(first_order(1.1, 1.0).log(3000, gain=0.6))) == pytest.approx(1.1, abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_a_short_log_of_a_slow_plant_gives_a_stable_model(seed):
    log = first_order(0.998, 0.01).log(150, seed)
    assert max(radius(fit(log)), radius(fit(log, 6))) < 1


def test_an_integrating_plant():
    plant = first_order(1.0, 0.1)
    model = fit(plant.log(4000, u=0.5 + np.random.default_rng(0).standard_normal(4000)))
    assert excess(model, plant, plant.log(2000, seed=1)) < 1.03


def test_a_log_that_starts_while_the_plant_is_cooling():
    steps = np.repeat(np.random.default_rng(0).uniform(0, 1, 30), 40)
    log = first_order(0.99, 0.05, 0.0, 0.05).log(1200, u=steps, start=80.0)
    model = fit(Record(log.y + 20, log.u))
    assert steady_gain(model) == pytest.approx(5.0, rel=0.05)
    at_rest = model.lds.y_offset - steady_gain(model) @ model.lds.u_offset
    assert at_rest == pytest.approx(20.0, abs=0.3)


def test_the_filter_locks_on_far_from_the_log():
    plant = first_order(0.98, 0.1)
    model, far = fit(plant.log(10_000)), plant.log(30, seed=1, start=15.0)
    assert np.abs(forecasts(model, far).mean[:-1, 0] - far.y[1:]).max() < 0.6


def test_a_wandering_level_is_followed():
    plant = first_order(0.5, 1.0, 0.0, 0.3)
    log = plant.log(3000)
    level = np.cumsum(0.05 * np.random.default_rng(0).standard_normal((3000, 1)), axis=0)
    model = fit(Record(log.y + level, log.u))
    assert evaluate(model, Record(log.y + level, log.u)).rms[-1] < 0.42


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0.0), (1.0, 101_325.0), (1e30, 1e31)])
def test_units_do_not_matter(scale, shift):
    log = random_plant(3, 2).log(1500)
    scales = np.array([scale, 1.0])
    other = Record(log.y * scales + [shift, 0], log.u / scale + 7 / scale)
    plain, scaled = forecasts(fit(log), log), forecasts(fit(other), other)
    np.testing.assert_allclose((scaled.mean - [shift, 0]) / scales, plain.mean, atol=1e-5)
    np.testing.assert_allclose(scaled.std / scales, plain.std, rtol=1e-5)


def test_constant_and_repeated_channels():
    plant = random_plant(2)
    log = plant.log(2000)
    wide = Record(np.hstack([np.full((2000, 1), 7.0), log.y, 2 * log.y, 0 * log.y]), log.u)
    result = evaluate(fit(wide), wide)
    np.testing.assert_array_equal(result.rms[:, [0, 3]], 0)
    np.testing.assert_allclose(result.rms[:, 1], evaluate(plant.model(), log).rms[:, 0], rtol=0.02)


@pytest.mark.parametrize("order", [None, 2, 6])
def test_data_with_no_noise(order):
    plant = Plant(*random_plant(2)[:3], process=0.0, sensor=0.0)
    assert evaluate(fit(plant.log(500), order), plant.log(500, seed=1)).rms.max() < 1e-4


def test_dead_time():
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(0, 100, 200), 20)
    y = lfilter([0] * 15 + [0.8 * 0.05], [1, -0.95], u) + 0.2 * random.standard_normal(4000)
    assert steady_gain(fit(Record(y, u))) == pytest.approx(0.8, rel=0.03)


def test_names_and_dt_are_carried():
    log = random_plant(1).log(200)
    named = Record(log.y, log.u, 0.5, observations=["T1"], actions=["Q1"])
    assert fit(named).signals == named.signals


@pytest.mark.parametrize("seed", range(24))
def test_any_small_log_gives_a_working_model_or_a_fit_error(seed):
    random = np.random.default_rng(seed)
    p, l = random.integers(1, 4), random.integers(3)
    logs = []
    for ticks in random.integers(0, random.choice([15, 60, 300]), random.integers(1, 5)):
        y = random.standard_normal((ticks, p))
        y = [y, y.cumsum(0), np.round(y / 2), y.cumsum(0).cumsum(0)][seed % 4]
        u = random.random((ticks, l)) < random.choice([0.03, 0.5])
        logs.append(with_gaps(Record(y, u), random.choice([0, 0.1, 0.6]), seed))
    try:
        model = fit(logs, [None, None, 3][seed % 3])
    except FitError:
        return
    run = forecasts(model, max(logs, key=len))
    assert np.isfinite(run.mean).all()
    assert (run.std > 0).all()


def test_data_that_cannot_support_a_model_are_refused():
    plant = first_order(0.9, 0.2)
    log = plant.log(500)
    for message, record in {
        "too little data: y1 has 9 usable values": log[:10],
        "no values": log[:0],
        "y1 has no values": Record(np.full(500, np.nan), log.u),
        "y1 never changes": Record(np.ones(500), log.u),
    }.items():
        with pytest.raises(FitError, match=message):
            fit(record)


def test_bad_arguments_are_named():
    log = random_plant(1).log(200)
    for options in ({"order": 0}, {"order": 2.5}, {"order": 10**6}, {"method": "magic"}):
        with pytest.raises(FitError, match=next(iter(options))):
            fit(log, **options)
    slow, quick = Record(log.y, log.u, 1.0), Record(log.y, log.u, 0.1)
    for records in ([], log.y, [log, Record(log.y)], [slow, quick]):
        with pytest.raises(DataError):
            fit(records)


def test_too_low_an_order_still_beats_repeating_the_last_value():
    u = 50 + 50 * np.sin(np.arange(900) / 30)
    y = lfilter([0, 0.8 * 0.01 * 0.05], np.convolve([1, -0.99], [1, -0.95]), u)
    log = Record(y + 0.05 * np.random.default_rng(0).standard_normal(900), u)
    result = evaluate(fit(log, 1), log)
    assert (result.rms < result.naive_rms).all()


def test_a_single_step():
    log = first_order(0.99, 0.008, 0.0, 0.2).log(900, u=50.0 * (np.arange(900) >= 100))
    assert steady_gain(fit(log)) == pytest.approx(0.8, rel=0.05)


def test_one_wild_value_does_not_drag_the_model():
    plant = random_plant(2)
    log = plant.log(2000)
    log.y[700] = 1e4
    assert excess(fit(log, 2), plant, plant.log(2000, seed=1)) < 1.01


def test_the_response_to_a_rare_pulse_is_no_glitch():
    log = first_order(0.0, 2.0).log(1000, u=100.0 * (np.arange(1000) % 300 == 150))
    assert steady_gain(fit(log, 1)) == pytest.approx(2.0, rel=0.05)


def test_a_ramp_keeps_its_digits():
    ramp = Record(0.1 * np.arange(1000))
    assert evaluate(fit(ramp), ramp).rms.max() < 0.01
