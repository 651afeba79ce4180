"""Which columns and rows differ, and how."""
