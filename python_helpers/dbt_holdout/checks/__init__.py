"""One module for each check. A check takes the `Evidence` and yields findings, and knows nothing of their wording."""
