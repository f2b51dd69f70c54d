"""Fine-tune language models with differential privacy for the secrets in the text."""
