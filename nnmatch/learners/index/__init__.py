"""Models of a linear index: logit, probit and the balancing losses."""
