"""Fitted models as ONNX graphs: one small converter for each block, feature, learner and link."""

from fivefold.export.model import to_onnx

__all__ = ["to_onnx"]
