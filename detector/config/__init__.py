"""Model and hyperparameter configuration. No module in this package loads torch."""
