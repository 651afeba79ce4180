"""Converts stored values to columns, and columns to the matrices that a classifier takes.

`reading.plan_reader` is the entry point of the first step, and `encoder.Encoder` of the second.
"""
