"""From weights and an outcome model to an estimate and its uncertainty."""
