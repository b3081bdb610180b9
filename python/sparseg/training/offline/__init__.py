"""Trains the built-in models on a machine with no network, from one small file."""
