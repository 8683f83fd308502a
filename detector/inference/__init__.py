"""Inference on images: multi-scale detection, box embeddings and Grad-CAM."""
