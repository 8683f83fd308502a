"""Fine-tuning and base training."""
