import pytest

from streamplg.reports.wording import duration


@pytest.mark.parametrize(
    ("ticks", "dt", "text"),
    [(1, None, "1 tick"), (12.34, None, "12.3 ticks"), (1234, 2, "2470 s"), (180, 60, "3 h")],
)
def test_durations(ticks, dt, text):
    assert duration(ticks, dt) == text
