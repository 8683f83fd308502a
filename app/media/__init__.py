"""Image files: discovery, decoding, timestamps, metadata removal and display adjustments."""
