"""Detector architectures, the species classifier and the checkpoint format."""
