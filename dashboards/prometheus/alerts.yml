# Written by `python -m tools.monitoring`. Make changes there.
groups:
- name: streamplg
  rules:
  - alert: StreamplgNodeDown
    expr: max by (instance) (up{job="streamplg"}) == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: The node at {{ $labels.instance }} does not answer.
      description: 'Actuators are falling back to their safe actions. Read the node''s log, and start
        it again with the same state directory: it resumes where it was.'
  - alert: StreamplgShardDown
    expr: min by (instance, shard) (streamplg_shard_up) == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: The gateway at {{ $labels.instance }} cannot reach shard {{ $labels.shard }}.
      description: Its streams get no forecasts or commands. Check that Ray has a free CPU to restart
        it on, and read the shard's log in Ray.
  - alert: StreamplgSamplesLost
    expr: sum by (instance, rule) (rate(streamplg_lost_samples_total[5m])) / (sum by (instance, rule)
      (rate(streamplg_lost_samples_total[5m])) + sum by (instance, rule) (rate(streamplg_samples_total[5m])))
      > 0.01
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Streams of {{ $labels.rule }} lose over 1% of their samples.
      description: Find them with `streamplg status`, and check their links. Send to the requests endpoint,
        which acknowledges. If the sensors report only changes, set held = true.
  - alert: StreamplgMessagesRefused
    expr: sum by (instance, reason) (rate(streamplg_refusals_total{reason!="late"}[5m])) / on (instance)
      group_left sum by (instance) (rate(streamplg_messages_total[5m])) > 0.01
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The node refuses over 1% of messages as {{ $labels.reason }}.
      description: The node's log names the stream and the cause. Correct the sender or the config.
  - alert: StreamplgStreamSilent
    expr: sum by (instance, rule) (streamplg_alarmed_streams{kind="silent"}) > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A stream of {{ $labels.rule }} has stopped sending.
      description: '`streamplg status` lists it first. Check its sensor, its link and its bridge. If such
        pauses are normal, raise the rule''s `silent`.'
  - alert: StreamplgStreamAlarm
    expr: sum by (instance, rule, kind) (streamplg_alarmed_streams{kind=~"drift|stuck|limit"}) > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A stream of {{ $labels.rule }} has had a {{ $labels.kind }} alarm for two minutes.
      description: '`streamplg status` lists it first, and the dashboard shows it. Check its sensor and
        its plant. If the change is meant, fit a new model.'
  - alert: StreamplgWorseThanBaseline
    expr: max by (instance, rule) (streamplg_forecast_error_ratio) > 1.2
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Most streams of {{ $labels.rule }} are forecast worse than by repeating the last value.
      description: The plant or its units may have changed. Run `streamplg evaluate` on a recent log and
        fit again, or take the model from the rule so that its streams learn online.
  - alert: StreamplgWatchdogTripped
    expr: sum by (instance) (streamplg_tripped_loops) > 0
    for: 30s
    labels:
      severity: critical
    annotations:
      summary: The watchdog holds a loop at its safe action.
      description: '`streamplg status` names the loop and its fault. Bring its sensor back within the
        valid range, and control resumes; until then, see that the plant is safe.'
  - alert: StreamplgCheckpointFailing
    expr: max by (instance) (streamplg_storage_failing) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: The node cannot write its state.
      description: 'Free space on the state directory''s disk, or correct its permissions. Do not restart
        the node before that: what it has learned since the last write is only in memory.'
  - alert: StreamplgCheckpointOld
    expr: max by (instance) (streamplg_checkpoint_age_seconds) > 900 and sum by (instance) (rate(streamplg_samples_total[5m]))
      > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The node has finished no checkpoint for 15 minutes.
      description: A restart would have a long journal to replay. Look for a slow or stalled disk.
  - alert: StreamplgMemoryNearLimit
    expr: max by (instance) (streamplg_state_bytes / streamplg_state_limit_bytes) > 0.9
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Streams take over 90% of the node's memory limit.
      description: At the limit, new streams are refused. Raise limits.memory_mb or lower limits.expire_hours,
        and look for a sender that keeps making up names.
  - alert: StreamplgNodeSaturated
    expr: max by (instance) (rate(streamplg_process_cpu_seconds_total[5m])) > 0.9
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The node uses over 90% of its core.
      description: It will soon fall behind. Send bulk messages, shorten the horizon, or share the streams
        among more nodes.
