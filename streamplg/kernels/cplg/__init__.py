"""The cPLG's arithmetic, in the orthonormalised predictive state s.

One tick is one joint Gaussian, conditioned on its first p entries:

    z = [y; s'] = bias + F s + G u + N w        F = [H; A], G = [D; B], w standard normal

`mean` moves the mean of s, and `factor` its covariance L L'. F, N and L are all zero above the
diagonal, which both use to skip work.
"""
