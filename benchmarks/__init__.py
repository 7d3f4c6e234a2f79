"""Benchmarks on a real control plane. `python -m benchmarks --help` lists them."""
