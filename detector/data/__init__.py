"""The Pascal VOC dataset and its augmentations."""
