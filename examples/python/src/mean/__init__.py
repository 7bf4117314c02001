import sys

import numpy
import requests


def query(numbers: list[float]) -> str:
    """Return the address that would report the mean of the numbers."""
    request = requests.Request("GET", "https://stats.test/", params={"mean": numpy.mean(numbers)})
    return request.prepare().url or ""


def main() -> None:
    print(query([float(word) for word in sys.argv[1:]]))
