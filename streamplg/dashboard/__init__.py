"""A live, read-only web page about a node.

The page polls `server`, which asks `monitor`. That takes the fleet from the node a page at a time,
and keeps a `history` only of the streams that someone looks at, heard through `outputs`.
"""

from streamplg.dashboard.monitor import Monitor
from streamplg.dashboard.server import serve

__all__ = ["Monitor", "serve"]
