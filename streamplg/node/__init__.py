"""A node's logic: frames in, frames out. It has no socket, file, thread or clock."""

from streamplg.node.node import Node
from streamplg.node.rules import Limits, Rule

__all__ = ["Limits", "Node", "Rule"]
