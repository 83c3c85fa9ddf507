"""A fitted model as plain data, and the arithmetic that predicts from that data.

Nothing here trains, or imports a training library. A `Pipeline` holds all these steps:

    cells -> Rows -> Encoding -> basis -> predictor -> mean over folds -> link -> blend -> head
"""
