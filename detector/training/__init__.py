"""Base training and fine-tuning."""
