"""Benchmarks on a real control plane."""
