"""Scanning directories and importing detections into the catalogue."""
