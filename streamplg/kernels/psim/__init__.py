"""The arithmetic of a PSIM: a mixture of experts, each a learned map of a predictive state.

layout      the equations, and where their numbers are kept
headers     how compiled code reads the layout
stream      one tick, and a forecast
channels    what stands for each value, and how large each channel's errors are
mixture     each expert's share of the forecast; review scores them
expert      an expert's features, and its forecast
fourier     random Fourier features
learning    a completed window, and the learner that it goes to
leader      the second-order learner; solver turns its moments into weights
gradient    the first-order learners
"""
