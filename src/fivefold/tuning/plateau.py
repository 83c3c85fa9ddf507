"""Detects when a search has stopped improving."""

import math
from dataclasses import dataclass

# A gain counts if it exceeds this × loss / √rows, which is a few hundredths of the score's standard
# error. Choosing among more trials gains that much by chance.
_MIN_GAIN_TIMES_SQRT_ROWS = 0.06
_MAX_TRIALS_WITHOUT_GAIN = 30
_MAX_TRIALS = 250  # more would use memory without improving the blend


@dataclass
class Plateau:
    """Tracks a search's last gain. The search has reached a plateau once many trials have brought
    no gain, and those trials took as long as all the earlier ones."""

    row_count: int
    loss_at_last_gain: float = math.inf
    trials_at_last_gain: int = 0
    seconds_at_last_gain: float = 0.0

    def update_and_check_if_reached(self, loss: float, trials: int, seconds: float) -> bool:
        """Record the search's current state, and return whether it has reached a plateau."""
        if (
            loss + abs(loss) * _MIN_GAIN_TIMES_SQRT_ROWS / math.sqrt(self.row_count)
            < self.loss_at_last_gain
        ):
            self.loss_at_last_gain = loss
            self.trials_at_last_gain = trials
            self.seconds_at_last_gain = seconds
        stalled = (
            trials >= self.trials_at_last_gain + _MAX_TRIALS_WITHOUT_GAIN
            and seconds >= 2 * self.seconds_at_last_gain
        )
        return stalled or trials >= _MAX_TRIALS
