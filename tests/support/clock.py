"""A clock that advances only when a test or a network says so."""


class FakeClock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now
