"""A node's state on disk.

chunks      the framing of every file here
journal     steps, appended by a thread of its own
store       a state directory while a node runs: its lock, checkpoints and journals
recovery    the node that such a directory holds
archives    the state that streams had before they changed models or expired
recording   a snapshot and the steps after it, in one file
shards      a cluster's directories, and carrying streams from one set of them to another
upgrade     a directory of format version 1
"""
