"""Hazards that depend on the arm, the covariates and time."""
