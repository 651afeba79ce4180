"""The code behind the package's Python models, and the adapter extensions that run them."""
