"""Running a model outside a scan: suggestions, heatmaps and evaluation."""
