"""The Python interface: `compare()`, fitted references, and their result."""
