"""Exporting results, annotations and heatmaps."""
