"""How `Analytic` and `Newton` work.

Throughout, θ is [columns + 1, outputs]: the weights, then a row of biases, zero if there are none.
"""
