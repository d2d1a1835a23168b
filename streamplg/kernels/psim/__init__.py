"""The arithmetic of a PSIM.

layout      the equations, and where their numbers are kept
channels    what stands for each value, and how large each channel's errors are
stream      one tick, and a forecast
leader      the learner: what it remembers, and when it forgets
solver      from the learner's moments to weights
"""
