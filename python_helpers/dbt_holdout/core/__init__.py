"""Types and helpers that every layer shares. This package imports no other layer."""
