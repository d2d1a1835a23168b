# Written by `python -m tools.monitoring`. Make changes there.
rule_files:
- alerts.yml
tests:
- name: StreamplgNodeDown
  interval: 1m
  input_series:
  - series: up{instance="node:9464",job="streamplg"}
    values: 1+0x59 0+0x59 1+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgNodeDown
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgNodeDown
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: critical
      exp_annotations:
        summary: The node at node:9464 does not answer.
        description: 'Actuators are falling back to their safe actions. Read the node''s log, and start
          it again with the same state directory: it resumes where it was.'
  - eval_time: 179m
    alertname: StreamplgNodeDown
    exp_alerts: []
- name: StreamplgShardDown
  interval: 1m
  input_series:
  - series: streamplg_shard_up{instance="node:9464",shard="3",job="streamplg"}
    values: 1+0x59 0+0x59 1+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgShardDown
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgShardDown
    exp_alerts:
    - exp_labels:
        instance: node:9464
        shard: '3'
        severity: critical
      exp_annotations:
        summary: The gateway at node:9464 cannot reach shard 3.
        description: Its streams get no forecasts or commands. Check that Ray has a free CPU to restart
          it on, and read the shard's log in Ray.
  - eval_time: 179m
    alertname: StreamplgShardDown
    exp_alerts: []
- name: StreamplgSamplesLost
  interval: 1m
  input_series:
  - series: streamplg_lost_samples_total{instance="node:9464",rule="oven/*",job="streamplg"}
    values: 0+3x59 180+12x59 900+3x59
  - series: streamplg_samples_total{instance="node:9464",rule="oven/*",job="streamplg"}
    values: 0+600x59 36000+600x59 72000+600x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgSamplesLost
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgSamplesLost
    exp_alerts:
    - exp_labels:
        instance: node:9464
        rule: oven/*
        severity: warning
      exp_annotations:
        summary: Streams of oven/* lose over 1% of their samples.
        description: Find them with `streamplg status`, and check their links. Send to the requests endpoint,
          which acknowledges. If the sensors report only changes, set held = true.
  - eval_time: 179m
    alertname: StreamplgSamplesLost
    exp_alerts: []
- name: StreamplgMessagesRefused
  interval: 1m
  input_series:
  - series: streamplg_refusals_total{instance="node:9464",reason="unmatched",job="streamplg"}
    values: 0+3x59 180+12x59 900+3x59
  - series: streamplg_messages_total{instance="node:9464",job="streamplg"}
    values: 0+600x59 36000+600x59 72000+600x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgMessagesRefused
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgMessagesRefused
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: warning
        reason: unmatched
      exp_annotations:
        summary: The node refuses over 1% of messages as unmatched.
        description: The node's log names the stream and the cause. Correct the sender or the config.
  - eval_time: 179m
    alertname: StreamplgMessagesRefused
    exp_alerts: []
- name: StreamplgStreamSilent
  interval: 1m
  input_series:
  - series: streamplg_alarmed_streams{instance="node:9464",rule="oven/*",kind="silent",job="streamplg"}
    values: 0+0x59 1+0x59 0+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgStreamSilent
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgStreamSilent
    exp_alerts:
    - exp_labels:
        instance: node:9464
        rule: oven/*
        severity: warning
      exp_annotations:
        summary: A stream of oven/* has stopped sending.
        description: '`streamplg status` lists it first. Check its sensor, its link and its bridge. If
          such pauses are normal, raise the rule''s `silent`.'
  - eval_time: 179m
    alertname: StreamplgStreamSilent
    exp_alerts: []
- name: StreamplgStreamAlarm
  interval: 1m
  input_series:
  - series: streamplg_alarmed_streams{instance="node:9464",rule="oven/*",kind="drift",job="streamplg"}
    values: 0+0x59 1+0x59 0+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgStreamAlarm
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgStreamAlarm
    exp_alerts:
    - exp_labels:
        instance: node:9464
        rule: oven/*
        kind: drift
        severity: warning
      exp_annotations:
        summary: A stream of oven/* has had a drift alarm for two minutes.
        description: '`streamplg status` lists it first, and the dashboard shows it. Check its sensor
          and its plant. If the change is meant, fit a new model.'
  - eval_time: 179m
    alertname: StreamplgStreamAlarm
    exp_alerts: []
- name: StreamplgWorseThanBaseline
  interval: 1m
  input_series:
  - series: streamplg_forecast_error_ratio{instance="node:9464",rule="oven/*",job="streamplg"}
    values: 1.05+0x59 1.5+0x59 1.05+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgWorseThanBaseline
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgWorseThanBaseline
    exp_alerts:
    - exp_labels:
        instance: node:9464
        rule: oven/*
        severity: warning
      exp_annotations:
        summary: Most streams of oven/* are forecast worse than by repeating the last value.
        description: The plant or its units may have changed. Run `streamplg evaluate` on a recent log
          and fit again, or take the model from the rule so that its streams learn online.
  - eval_time: 179m
    alertname: StreamplgWorseThanBaseline
    exp_alerts: []
- name: StreamplgWatchdogTripped
  interval: 1m
  input_series:
  - series: streamplg_tripped_loops{instance="node:9464",job="streamplg"}
    values: 0+0x59 1+0x59 0+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgWatchdogTripped
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgWatchdogTripped
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: critical
      exp_annotations:
        summary: The watchdog holds a loop at its safe action.
        description: '`streamplg status` names the loop and its fault. Bring its sensor back within the
          valid range, and control resumes; until then, see that the plant is safe.'
  - eval_time: 179m
    alertname: StreamplgWatchdogTripped
    exp_alerts: []
- name: StreamplgCheckpointFailing
  interval: 1m
  input_series:
  - series: streamplg_storage_failing{instance="node:9464",job="streamplg"}
    values: 0+0x59 1+0x59 0+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgCheckpointFailing
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgCheckpointFailing
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: critical
      exp_annotations:
        summary: The node cannot write its state.
        description: 'Free space on the state directory''s disk, or correct its permissions. Do not restart
          the node before that: what it has learned since the last write is only in memory.'
  - eval_time: 179m
    alertname: StreamplgCheckpointFailing
    exp_alerts: []
- name: StreamplgCheckpointOld
  interval: 1m
  input_series:
  - series: streamplg_checkpoint_age_seconds{instance="node:9464",job="streamplg"}
    values: 60+0x59 1000+0x59 60+0x59
  - series: streamplg_samples_total{instance="node:9464",job="streamplg"}
    values: 0+600x59 36000+600x59 72000+600x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgCheckpointOld
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgCheckpointOld
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: warning
      exp_annotations:
        summary: The node has finished no checkpoint for 15 minutes.
        description: A restart would have a long journal to replay. Look for a slow or stalled disk.
  - eval_time: 179m
    alertname: StreamplgCheckpointOld
    exp_alerts: []
- name: StreamplgMemoryNearLimit
  interval: 1m
  input_series:
  - series: streamplg_state_bytes{instance="node:9464",job="streamplg"}
    values: 80+0x59 95+0x59 80+0x59
  - series: streamplg_state_limit_bytes{instance="node:9464",job="streamplg"}
    values: 100+0x59 100+0x59 100+0x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgMemoryNearLimit
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgMemoryNearLimit
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: warning
      exp_annotations:
        summary: Streams take over 90% of the node's memory limit.
        description: At the limit, new streams are refused. Raise limits.memory_mb or lower limits.expire_hours,
          and look for a sender that keeps making up names.
  - eval_time: 179m
    alertname: StreamplgMemoryNearLimit
    exp_alerts: []
- name: StreamplgNodeSaturated
  interval: 1m
  input_series:
  - series: streamplg_process_cpu_seconds_total{instance="node:9464",job="streamplg"}
    values: 0+48x59 2880+58x59 6360+48x59
  alert_rule_test:
  - eval_time: 59m
    alertname: StreamplgNodeSaturated
    exp_alerts: []
  - eval_time: 119m
    alertname: StreamplgNodeSaturated
    exp_alerts:
    - exp_labels:
        instance: node:9464
        severity: warning
      exp_annotations:
        summary: The node uses over 90% of its core.
        description: It will soon fall behind. Send bulk messages, shorten the horizon, or share the streams
          among more nodes.
  - eval_time: 179m
    alertname: StreamplgNodeSaturated
    exp_alerts: []
