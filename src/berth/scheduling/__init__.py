"""Answers whether a pod can run on a node and why not, picks the best node, and preempts."""
