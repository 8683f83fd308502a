"""Pretrained feature extractors and the download of their weights."""
