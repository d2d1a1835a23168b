"""Prometheus's alert rules, each with a story in which it must stay quiet, fire, and clear."""

import re
from dataclasses import dataclass, field
from typing import Any

from tools.monitoring import thresholds as limit

JOB = "streamplg"
_PHASE = 60  # minutes of health, of trouble, and of health again


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    expr: str
    lasting: str
    summary: str
    action: str
    # Each metric's level in health and in trouble; for a counter, its rise in a minute.
    story: dict[str, tuple[float, float]]
    labels: dict[str, str] = field(default_factory=dict)


def _rate(metric: str, by: str = "instance") -> str:
    return f"sum by ({by}) (rate(streamplg_{metric}_total[5m]))"


_RULE, _BY_RULE = {"rule": "oven/*"}, "instance, rule"
ALERTS = [
    Alert(
        "StreamplgNodeDown",
        "critical",
        f'max by (instance) (up{{job="{JOB}"}}) == 0',
        "1m",
        "The node at {{ $labels.instance }} does not answer.",
        "Actuators are falling back to their safe actions. Read the node's log, and start it "
        "again with the same state directory: it resumes where it was.",
        {"up": (1, 0)},
    ),
    Alert(
        "StreamplgShardDown",
        "critical",
        "min by (instance, shard) (streamplg_shard_up) == 0",
        "1m",
        "The gateway at {{ $labels.instance }} cannot reach shard {{ $labels.shard }}.",
        "Its streams get no forecasts or commands. Check that Ray has a free CPU to restart it on, "
        "and read the shard's log in Ray.",
        {"streamplg_shard_up": (1, 0)},
        {"shard": "3"},
    ),
    Alert(
        "StreamplgSamplesLost",
        "warning",
        f"{_rate('lost_samples', _BY_RULE)} / ({_rate('lost_samples', _BY_RULE)} + "
        f"{_rate('samples', _BY_RULE)}) > {limit.LOST_SHARE}",
        "5m",
        f"Streams of {{{{ $labels.rule }}}} lose over {limit.LOST_SHARE:.0%} of their samples.",
        "Find them with `streamplg status`, and check their links. Send to the requests "
        "endpoint, which acknowledges. If the sensors report only changes, set held = true.",
        {"streamplg_lost_samples_total": (3, 12), "streamplg_samples_total": (600, 600)},
        _RULE,
    ),
    Alert(
        "StreamplgMessagesRefused",
        "warning",
        f'sum by (instance, reason) (rate(streamplg_refusals_total{{reason!="late"}}[5m])) '
        f"/ on (instance) group_left {_rate('messages')} > {limit.REFUSED_SHARE}",
        "5m",
        f"The node refuses over {limit.REFUSED_SHARE:.0%} of messages as {{{{ $labels.reason }}}}.",
        "The node's log names the stream and the cause. Correct the sender or the config.",
        {'streamplg_refusals_total{reason="unmatched"}': (3, 12)}
        | {"streamplg_messages_total": (600, 600)},
    ),
    Alert(
        "StreamplgStreamSilent",
        "warning",
        'sum by (instance, rule) (streamplg_alarmed_streams{kind="silent"}) > 0',
        "2m",
        "A stream of {{ $labels.rule }} has stopped sending.",
        "`streamplg status` lists it first. Check its sensor, its link and its bridge. If such "
        "pauses are normal, raise the rule's `silent`.",
        {'streamplg_alarmed_streams{kind="silent"}': (0, 1)},
        _RULE,
    ),
    Alert(
        "StreamplgStreamAlarm",
        "warning",
        'sum by (instance, rule, kind) (streamplg_alarmed_streams{kind=~"drift|stuck|limit"}) > 0',
        "2m",
        "A stream of {{ $labels.rule }} has had a {{ $labels.kind }} alarm for two minutes.",
        "`streamplg status` lists it first, and the dashboard shows it. Check its sensor and its "
        "plant. If the change is meant, fit a new model.",
        {"streamplg_alarmed_streams": (0, 1)},
        _RULE | {"kind": "drift"},
    ),
    Alert(
        "StreamplgWorseThanBaseline",
        "warning",
        f"max by (instance, rule) (streamplg_forecast_error_ratio) > {limit.ERROR_RATIO}",
        "30m",
        "Most streams of {{ $labels.rule }} are forecast worse than by repeating the last value.",
        "The plant or its units may have changed. Run `streamplg evaluate` on a recent log and "
        "fit again, or take the model from the rule so that its streams learn online.",
        {"streamplg_forecast_error_ratio": (1.05, 1.5)},
        _RULE,
    ),
    Alert(
        "StreamplgWatchdogTripped",
        "critical",
        "sum by (instance) (streamplg_tripped_loops) > 0",
        "30s",
        "The watchdog holds a loop at its safe action.",
        "`streamplg status` names the loop and its fault. Bring its sensor back within the valid "
        "range, and control resumes; until then, see that the plant is safe.",
        {"streamplg_tripped_loops": (0, 1)},
    ),
    Alert(
        "StreamplgCheckpointFailing",
        "critical",
        "max by (instance) (streamplg_storage_failing) > 0",
        "1m",
        "The node cannot write its state.",
        "Free space on the state directory's disk, or correct its permissions. Do not restart "
        "the node before that: what it has learned since the last write is only in memory.",
        {"streamplg_storage_failing": (0, 1)},
    ),
    Alert(
        "StreamplgCheckpointOld",
        "warning",
        f"max by (instance) (streamplg_checkpoint_age_seconds) > {limit.CHECKPOINT_AGE} "
        f"and {_rate('samples')} > 0",
        "5m",
        f"The node has finished no checkpoint for {limit.CHECKPOINT_AGE // 60} minutes.",
        "A restart would have a long journal to replay. Look for a slow or stalled disk.",
        {"streamplg_checkpoint_age_seconds": (60, 1000), "streamplg_samples_total": (600, 600)},
    ),
    Alert(
        "StreamplgMemoryNearLimit",
        "warning",
        "max by (instance) (streamplg_state_bytes / streamplg_state_limit_bytes) "
        f"> {limit.MEMORY_SHARE}",
        "5m",
        f"Streams take over {limit.MEMORY_SHARE:.0%} of the node's memory limit.",
        "At the limit, new streams are refused. Raise limits.memory_mb or lower "
        "limits.expire_hours, and look for a sender that keeps making up names.",
        {"streamplg_state_bytes": (80, 95), "streamplg_state_limit_bytes": (100, 100)},
    ),
    Alert(
        "StreamplgNodeSaturated",
        "warning",
        f"max by (instance) (rate(streamplg_process_cpu_seconds_total[5m])) > {limit.CPU_SHARE}",
        "10m",
        f"The node uses over {limit.CPU_SHARE:.0%} of its core.",
        "It will soon fall behind. Send bulk messages, shorten the horizon, or share the "
        "streams among more nodes.",
        {"streamplg_process_cpu_seconds_total": (48, 58)},
    ),
]


def rules() -> dict[str, Any]:
    entries = [
        {
            "alert": alert.name,
            "expr": alert.expr,
            "for": alert.lasting,
            "labels": {"severity": alert.severity},
            "annotations": {"summary": alert.summary, "description": alert.action},
        }
        for alert in ALERTS
    ]
    return {"groups": [{"name": JOB, "rules": entries}]}


def tests(rule_file: str) -> dict[str, Any]:
    """Return the input of `promtool test rules`."""
    return {"rule_files": [rule_file], "tests": [_test(alert) for alert in ALERTS]}


def _test(alert: Alert) -> dict[str, Any]:
    series, labels = [], {"instance": "node:9464"} | alert.labels
    fired = labels | {"severity": alert.severity}
    for selector, (healthy, troubled) in alert.story.items():
        metric, own = selector.partition("{")[0], dict(re.findall(r'(\w+)="(\w+)"', selector))
        fired |= {key: value for key, value in own.items() if f"$labels.{key}" in alert.summary}
        pairs = ",".join(f'{key}="{value}"' for key, value in (labels | own | {"job": JOB}).items())
        values = _values([healthy, troubled, healthy], counter=metric.endswith("_total"))
        series.append({"series": f"{metric}{{{pairs}}}", "values": values})
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: fired[found[1]], alert.summary)
    firing = {
        "exp_labels": fired,
        "exp_annotations": {"summary": summary, "description": alert.action},
    }
    checks = [
        {"eval_time": f"{_PHASE * phase - 1}m", "alertname": alert.name, "exp_alerts": expected}
        for phase, expected in enumerate([[], [firing], []], 1)
    ]
    return {"name": alert.name, "interval": "1m", "input_series": series, "alert_rule_test": checks}


def _values(levels: list[float], *, counter: bool) -> str:
    steps = _PHASE - 1
    if not counter:
        return " ".join(f"{level}+0x{steps}" for level in levels)
    return " ".join(f"{_PHASE * sum(levels[:i])}+{rise}x{steps}" for i, rise in enumerate(levels))
