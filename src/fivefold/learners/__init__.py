"""The estimators: `Learner`, which is built from the five parts, and those with their own training
code, such as trees, k-NN, k-means and PCA."""
