"""Why a model is as it is: the evidence that its report draws, and each row's explanation."""

from fivefold.diagnosis.evidence import Evidence, gather_evidence
from fivefold.diagnosis.shapley import explain
from fivefold.diagnosis.study import Study

__all__ = ["Evidence", "Study", "explain", "gather_evidence"]
