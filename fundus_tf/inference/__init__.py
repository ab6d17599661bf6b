"""Loading weights, and predicting with them."""
