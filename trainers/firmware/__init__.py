"""From a model to the source files that a firmware needs."""
