"""Tensor operations and layers that are shared between architectures."""
