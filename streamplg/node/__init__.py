"""A node's logic: frames and the time in, frames out. It has no socket, file, thread or clock.

node        decodes a frame, and does the timed chores
intake      one sample or a batch, through a table's kernel; bulk cuts messages into batches
waiting     frames that came before their turn
loops       commands and the watchdog; patrol finds silent and expired streams
directory   the streams; each is a row of a page, in the table of its rule and sizes
changes     another setup, or another model for one stream
requests    what gets an answer; status describes the streams
steps       all of those inputs as data, and snapshot all of the state
"""

from streamplg.node.node import Node
from streamplg.node.rules import recipe
from streamplg.node.setup import Limits, Setup

__all__ = ["Limits", "Node", "Setup", "recipe"]
