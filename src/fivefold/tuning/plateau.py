"""Says when a search has stopped gaining."""

import math
from dataclasses import dataclass

# A gain counts if it is this share of the loss, over the root of the rows: a few hundredths of the
# score's own standard error. Choosing among more trials gains that much by luck.
_LEAST_GAIN = 0.06
_QUIET_TRIALS = 30
_MOST_TRIALS = 250  # more would add memory, and nothing to the blend


@dataclass
class Plateau:
    """It is reached after many trials without a gain, which took as long as all before them."""

    rows: int
    loss: float = math.inf  # these three are as they were at the last gain
    trials: int = 0
    seconds: float = 0.0

    def reached(self, loss: float, trials: int, seconds: float) -> bool:
        """Told how the search stands, whenever that changes."""
        if loss + abs(loss) * _LEAST_GAIN / math.sqrt(self.rows) < self.loss:
            self.loss, self.trials, self.seconds = loss, trials, seconds
        quiet = trials >= self.trials + _QUIET_TRIALS and seconds >= 2 * self.seconds
        return quiet or trials >= _MOST_TRIALS
