"""A package that has a compiled extension, and a version from git."""

from importlib import import_module, metadata


def main() -> None:
    print(import_module("speedy._native").__doc__, import_module("speedy._version").version, metadata.version("speedy"))
