"""The levels at which alerts fire, and which the dashboards draw."""

LOST_SHARE = 0.01  # of a rule's ticks
REFUSED_SHARE = 0.01  # of messages
ERROR_RATIO = 1.2  # not 1: on a random walk the best possible forecast only equals the baseline
CHECKPOINT_AGE = 900  # seconds
MEMORY_SHARE = 0.9  # of limits.memory_mb
CPU_SHARE = 0.9  # of the one core that a node can use
