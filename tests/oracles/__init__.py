"""Slow, obvious references in plain numpy. They import nothing of streamplg."""
