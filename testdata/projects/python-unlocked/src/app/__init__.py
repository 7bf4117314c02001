"""A library that keeps no lockfile."""
