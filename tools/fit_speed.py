"""Time `fit` beside its peers on simulated logs.

python -m tools.fit_speed
"""

from streamplg.fitting import fit
from tests.fitting.plants import random_plant
from tools.peers.offline import arima, armax, n4sid
from tools.timing import best_times, duration, print_table


def beside_peers(order: int, p: int, l: int) -> list[object]:
    log = random_plant(order, p, l).log(10_000)
    quick = {
        "N4SID": lambda: n4sid(log.y, log.u, order),
        "subspace": lambda: fit(log, order, "subspace"),
        "given": lambda: fit(log, order),
    }
    slow = {"chosen": lambda: fit(log)}
    if p == l == 1:
        slow["statsforecast"] = lambda: arima(log.y, log.u, order)
        slow["ARMAX"] = lambda: armax(log.y, log.u, order)
        arima(log.y[:200], log.u[:200], 1)  # so that its import is not timed
    times = best_times(quick, rounds=3) | best_times(slow, rounds=1)
    columns = "N4SID", "subspace", "statsforecast", "ARMAX", "given", "chosen"
    return [f"{order}, {p}, {l}", *(duration(times[c]) if c in times else "" for c in columns)]


if __name__ == "__main__":
    header = ["n, p, l", "SIPPY N4SID", "subspace", "statsforecast CSS", "SIPPY ARMAX"]
    sizes = [(4, 1, 1), (16, 4, 2)]
    print_table([*header, "order given", "order chosen"], (beside_peers(*size) for size in sizes))
