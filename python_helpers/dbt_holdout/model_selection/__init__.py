"""Folds, cross-fitting, the AUC with its interval, and importance weights."""
