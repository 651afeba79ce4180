"""Where rows come from and where scores go. All of the package's SQL is here, and none of its statistics."""
