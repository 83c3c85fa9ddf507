"""A fitted model as plain data, and the arithmetic that predicts from it.

Nothing here learns, and nothing here imports a library that does. A `Pipeline` is the whole:

    cells -> Rows -> Encoding -> basis -> predictor -> mean over folds -> link -> blend -> head
"""
