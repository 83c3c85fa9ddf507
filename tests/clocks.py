"""A clock that a test controls, so that a budget is checked without timing anything."""

import time


class FakeClock:
    """Stands in for `time.perf_counter`. Each look at it takes `tick` seconds."""

    def __init__(self, monkeypatch, tick=0.0):
        self.now, self.tick = 0.0, tick
        monkeypatch.setattr(time, "perf_counter", self.look)

    def look(self):
        self.now += self.tick
        return self.now
