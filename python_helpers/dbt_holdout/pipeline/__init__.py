"""Fits a reference, runs the checks on each batch, and decides the verdict."""
