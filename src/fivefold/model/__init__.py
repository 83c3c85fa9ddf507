"""What one does with a fitted model: predict, explain, score, compare and check."""
