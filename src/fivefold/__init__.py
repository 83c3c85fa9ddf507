"""fivefold turns a table into a tuned model, an honest test score and a report.

Names are imported on first use, so that `fivefold --help` does not wait for NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "mlflow"]  # mlflow needs an optional extra
