"""Writers for CSV, COCO, MegaDetector, Camtrap DP and camtrapR exports."""
