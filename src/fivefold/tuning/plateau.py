"""Detects when a search has stopped improving."""

import math
from dataclasses import dataclass

# A gain counts if it exceeds this × loss / √rows, which is a few hundredths of the score's standard
# error. Choosing among more trials gains that much by chance.
_LEAST_GAIN = 0.06
_QUIET_TRIALS = 30
_MOST_TRIALS = 250  # more would use memory without improving the blend


@dataclass
class Plateau:
    """Tracks a search's last gain. The search has reached a plateau once many trials have brought
    no gain, and those trials took as long as all the earlier ones."""

    rows: int
    loss: float = math.inf  # at the last gain
    trials: int = 0
    seconds: float = 0.0

    def reached(self, loss: float, trials: int, seconds: float) -> bool:
        """Record the search's current state, and return whether it has reached a plateau."""
        if loss + abs(loss) * _LEAST_GAIN / math.sqrt(self.rows) < self.loss:
            self.loss, self.trials, self.seconds = loss, trials, seconds
        quiet = trials >= self.trials + _QUIET_TRIALS and seconds >= 2 * self.seconds
        return quiet or trials >= _MOST_TRIALS
