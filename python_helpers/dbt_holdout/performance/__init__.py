"""Estimates and measures the effect of drift on the model's metric."""
