"""Browsing, searching and grouping detections."""
