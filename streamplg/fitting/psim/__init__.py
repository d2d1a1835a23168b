"""Training a PSIM offline, as in Sun, Venkatraman, Boots and Bagnell (2016)."""

from streamplg.fitting.psim.search import fit_psim

__all__ = ["fit_psim"]
