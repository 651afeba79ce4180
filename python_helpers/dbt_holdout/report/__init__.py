"""The report: one self-contained HTML page, rendered from the result tables."""
