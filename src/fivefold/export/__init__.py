"""Exports a fitted model as an ONNX graph, with one small converter for each block, basis,
predictor and link."""

from fivefold.export.model import to_onnx

__all__ = ["to_onnx"]
