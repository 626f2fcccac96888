"""Features derived from the columns of X: pairs and target encodings."""
