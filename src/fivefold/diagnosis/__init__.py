"""Model diagnostics: the evidence that a report draws, and explanations of single predictions."""

from fivefold.diagnosis.evidence import Evidence, gather_evidence
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.shapley import explain

__all__ = ["DiagnosisInputs", "Evidence", "explain", "gather_evidence"]
