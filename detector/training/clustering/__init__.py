"""Clustering a survey by species, without labels."""
