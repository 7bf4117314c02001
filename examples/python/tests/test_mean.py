import mean


def test_query():
    assert mean.query([1, 2]) == "https://stats.test/?mean=1.5"
