"""Small ReLU networks."""
