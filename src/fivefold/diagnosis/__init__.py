"""Why a model is as it is: the evidence that its report draws, and each row's explanation."""

from fivefold.diagnosis.evidence import Evidence, gather_evidence
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.shapley import explain

__all__ = ["DiagnosisInputs", "Evidence", "explain", "gather_evidence"]
