"""Converts results to tables, sentences and SQL predicates."""
