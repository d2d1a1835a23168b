"""Benchmarks and experiments. Run each as `python -m tools.NAME` from the checkout."""
