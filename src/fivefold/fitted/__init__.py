"""What a fit leaves behind, as data. It needs no training library."""
