"""Grafana's dashboards. Every query aggregates, so that it suits one node or many."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.monitoring import thresholds as limit
from tools.monitoring.alerts import JOB
from tools.monitoring.panels import Panel, board, chart, figure

_SILENT, _NOT_AUTOMATIC = 'kind="silent"', 'mode!="automatic"'
_NODE, _RULE, _STREAM = 'instance=~"$instance"', 'rule=~"$rule"', 'stream=~"$stream"'


def _of(metric: str, *matchers: str) -> str:
    return f"streamplg_{metric}{{{', '.join([_NODE, *matchers])}}}"


def _rate(metric: str, *matchers: str, by: str = "instance") -> str:
    return f"sum by ({by}) (rate({_of(metric, *matchers)}[$__rate_interval]))"


def _health() -> list[list[Panel]]:
    nodes = f'up{{job="{JOB}", instance=~"$instance"}}'
    lost, taken = (_rate(f"{name}_total", by="rule") for name in ("lost_samples", "samples"))
    latency = _rate("latency_seconds_bucket", by="le")
    return [
        [
            figure(
                "Nodes down", "Nodes that Prometheus cannot scrape.", f"sum(1 - {nodes})", bad=1
            ),
            figure("Streams", "Streams that the nodes know.", f"sum({_of('streams')})"),
            figure(
                "Silent streams",
                "Streams that have stopped sending.",
                f"sum({_of('alarmed_streams', _SILENT)})",
                bad=1,
            ),
            figure(
                "Storage failing",
                "Nodes that cannot write their state.",
                f"sum({_of('storage_failing')})",
                bad=1,
            ),
        ],
        [
            chart("Samples", "Samples taken each second.", {"{{rule}}": taken}, "cps"),
            chart(
                "Lost samples",
                "The share of ticks that were skipped in seq or t.",
                {"{{rule}}": f"{lost} / clamp_min({lost} + {taken}, 1e-9)"},
                "percentunit",
                limit.LOST_SHARE,
            ),
            chart(
                "Turned away",
                "Refused messages by reason, and connections whose key is not listed.",
                {
                    "{{reason}}": _rate("refusals_total", by="reason"),
                    "connections": f"sum({_rate('denied_connections_total')})",
                },
                "cps",
            ),
        ],
        [
            chart(
                "Latency",
                "From reading a message to sending its results.",
                {
                    "median": f"histogram_quantile(0.5, {latency})",
                    "99%": f"histogram_quantile(0.99, {latency})",
                },
                "s",
            ),
            chart(
                "CPU",
                "A node can use one core.",
                {
                    "{{instance}}": "max by (instance) "
                    f"(rate({_of('process_cpu_seconds_total')}[$__rate_interval]))"
                },
                "percentunit",
                limit.CPU_SHARE,
            ),
            chart(
                "Memory limit in use",
                "Streams' state as a share of limits.memory_mb. At 100%, new streams are refused.",
                {
                    "{{instance}}": "max by (instance) "
                    f"({_of('state_bytes')} / {_of('state_limit_bytes')})"
                },
                "percentunit",
                limit.MEMORY_SHARE,
            ),
        ],
        [
            chart(
                "Age of the checkpoint",
                "A restart replays the journal from then.",
                {"{{instance}}": f"max by (instance) ({_of('checkpoint_age_seconds')})"},
                "s",
                limit.CHECKPOINT_AGE,
            ),
            chart(
                "Memory and journal",
                "The process's resident memory, and the journal on disk.",
                {
                    f"{{{{instance}}}} {name}": f"sum by (instance) ({_of(metric)})"
                    for name, metric in (
                        ("memory", "process_resident_memory_bytes"),
                        ("journal", "journal_bytes"),
                    )
                },
                "bytes",
            ),
            chart(
                "Changes",
                "Config reloads, filters that started anew, and streams that expired.",
                {
                    "reloads {{result}}": _rate("reloads_total", by="result") + " * 60",
                    "restarts": f"sum({_rate('restarts_total')}) * 60",
                    "expired": f"sum({_rate('expired_streams_total')}) * 60",
                },
                "cpm",
            ),
        ],
    ]


def _forecasts() -> list[list[Panel]]:
    meaning = "Squared error over that of repeating the last value; below 1, the model helps."
    ratio = _of("forecast_error_ratio", _RULE)
    return [
        [
            figure("Worst rule's error ratio", meaning, f"max({ratio})", bad=limit.ERROR_RATIO),
            figure(
                "Warming streams",
                "Streams that are still learning their first forecasts.",
                f"sum({_of('warming_streams', _RULE)})",
            ),
            figure(
                "Alarms now",
                "Alarms that are raised, of every kind.",
                f"sum({_of('alarmed_streams', _RULE)})",
                bad=1,
            ),
        ],
        [
            chart(
                "Error ratio of the median stream",
                meaning,
                {"{{rule}}": f"max by (rule) ({ratio})"},
                level=limit.ERROR_RATIO,
            ),
            chart(
                "Error ratio of the worst streams",
                f"{meaning} Of all rules.",
                {"{{stream}}": f"topk(10, max by (stream) ({_of('stream_forecast_error_ratio')}))"},
                level=limit.ERROR_RATIO,
            ),
        ],
        [
            chart(
                "Learners",
                f"Each expert of the online PSIMs, and their mixture. {meaning}",
                {
                    "{{rule}} {{learner}}": "max by (rule, learner) "
                    f"({_of('learner_error_ratio', _RULE)})"
                },
            ),
            chart(
                "Regret",
                "The mixture's error ratio less its best expert's; below 0, it beats them all.",
                {"{{rule}}": f"max by (rule) ({_of('learner_regret_ratio', _RULE)})"},
                signed=True,
            ),
        ],
        [
            chart(
                "Streams in alarm",
                "By kind of alarm.",
                {"{{kind}}": f"sum by (kind) ({_of('alarmed_streams', _RULE)})"},
            ),
            chart(
                "Alarms raised",
                "By kind, of all rules.",
                {"{{kind}}": _rate("alarms_total", by="kind") + " * 60"},
                "cpm",
            ),
            chart(
                "Gaps in the data",
                "Ticks without a value, and values that were sentinels or out of range.",
                {
                    "{{rule}} missing": _rate("missing_ticks_total", _RULE, by="rule"),
                    "{{rule}} invalid": _rate("invalid_values_total", _RULE, by="rule"),
                },
                "cps",
            ),
        ],
    ]


def _loops() -> list[list[Panel]]:
    setpoint, observation, command = (
        f"max by (stream, channel) ({_of(f'loop_{name}', _STREAM)})"
        for name in ("setpoint", "observation", "command")
    )
    which, name = (
        "For each rule's 20 loops furthest from their setpoints.",
        "{{stream}} {{channel}}",
    )
    return [
        [
            figure("Loops", "Streams that have a controller.", f"sum({_of('loops')})"),
            figure(
                "Not in automatic",
                "Loops that are off, in manual or in shadow.",
                f"sum({_of('loops', _NOT_AUTOMATIC)})",
            ),
            figure(
                "Watchdog tripped",
                "Loops that are held at the safe action.",
                f"sum({_of('tripped_loops')})",
                bad=1,
            ),
        ],
        [
            chart(
                "Observations and setpoints",
                which,
                {name: observation, f"{name} setpoint": setpoint},
                signed=True,
            ),
            chart("Commands", which, {name: command}, signed=True),
        ],
        [
            chart(
                "Distance from the setpoint",
                which,
                {name: f"{observation} - {setpoint}"},
                signed=True,
            ),
            chart(
                "Modes",
                "Loops by mode, and those that the watchdog holds.",
                {
                    "{{mode}}": f"sum by (mode) ({_of('loops')})",
                    "tripped": f"sum({_of('tripped_loops')})",
                },
            ),
            chart(
                "Commands sent",
                "Commands each second.",
                {"{{instance}}": _rate("commands_total")},
                "cps",
            ),
        ],
    ]


def documents() -> dict[str, str]:
    nodes = {"instance": f'up{{job="{JOB}"}}'}
    boards: dict[str, dashboard.Dashboard] = {
        "node": board("node", "Node health", nodes, _health()),
        "forecasts": board(
            "forecasts", "Forecasts and learning", nodes | {"rule": _of("streams")}, _forecasts()
        ),
        "loops": board("loops", "Control loops", nodes | {"stream": _of("loop_command")}, _loops()),
    }
    encode = JSONEncoder(sort_keys=True, indent=2).encode
    return {name: encode(each.build()) + "\n" for name, each in boards.items()}
