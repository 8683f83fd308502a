"""Readers for COCO, Pascal VOC and YOLO labels, and for MegaDetector results."""
