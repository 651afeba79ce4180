"""Compares each period and each segment with train, through the same checks as a plain comparison."""
