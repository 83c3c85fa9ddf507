"""The linear-model solvers behind the `Analytic` and `Newton` optimisers.

Throughout, θ is [columns + 1, outputs]: the weights, then a row of biases, which is zero if the
model has none. A "strength" is the coefficient l1 or l2 of a penalty. The "decrement" of a step d
is −gradient · d, the first-order prediction of how far the step lowers the objective.
"""
