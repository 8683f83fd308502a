"""Value objects and pure functions shared by all layers. No module here performs I/O."""
