"""The fitted `Model`, and the code to predict, explain, evaluate, compare and check for drift."""
