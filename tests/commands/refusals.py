def assert_refused(result, cause):
    status, _, error = result
    assert status == 2
    assert cause in error
    assert len(error.splitlines()) == 1
