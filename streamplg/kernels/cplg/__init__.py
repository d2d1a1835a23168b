"""The cPLG's arithmetic, in the orthonormalised predictive state s.

One tick is one joint Gaussian, conditioned on its first p entries:

    z = [y; s'] = bias + F s + G u + N w        F = [H; A], G = [D; B], w standard normal

`mean` moves the mean of s, `factor` moves its covariance L L', and `spread` carries that into
forecasts. F, N and L are all zero above the diagonal, which each uses to skip work.
"""
