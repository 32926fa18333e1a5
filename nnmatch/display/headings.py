"""What a paper calls the columns of our tables. Any other heading is the user's, and stays."""

_STATISTICS = {"smd": "SMD", "var_ratio": "Variance ratio", "ecdf": "eCDF gap", "mean": "Mean"}
_STAGES = ("before", "after", "corrected")

COLUMNS = {
    "estimand": "Estimand",
    "scale": "Scale",
    "model": "Outcome model",
    "estimate": "Estimate",
    "std_error": "Standard error",
    "std_error_of_log": "Standard error of the logarithm",
    "conf_low": "Lower limit",
    "conf_high": "Upper limit",
    "low": "Lower bound",
    "high": "Upper bound",
    "p_value": "p-value",
    "p_adjusted": "Adjusted p-value",
    "weights_alone": "Weights alone",
    "max_smd": "Largest |SMD|",
    "n_treated": "Treated, n",
    "n_control": "Control, n",
    "ess": "ESS",
    "ess_treated": "ESS, treated",
    "ess_control": "ESS, control",
    "max_weight": "Largest weight",
    "units": "Units",
    "used": "Used",
    "unsupported": "Unsupported",
    "max_matches": "Most matches",
    "median_distance": "Median distance",
    "max_distance": "Largest distance",
    "max_reuse": "Most uses",
    "events_treated": "Treated, events",
    "events_control": "Control, events",
    "share": "Share",
    "p_interaction": "p for interaction",
    "band_low": "Band, lower",
    "band_high": "Band, upper",
    "p_low": "Lowest p-value",
    "p_high": "Highest p-value",
    "cf_y": "Share of outcome (cf_y)",
    "cf_d": "Share of weights (cf_d)",
} | {
    f"{name}_{stage}": f"{words} {stage}"
    for name, words in _STATISTICS.items()
    for stage in _STAGES
}

# Those of the first column, which names the rows.
ROWS = {
    "arm": "Arm",
    "confounder": "Confounder",
    "covariate": "Covariate",
    "gamma": "Gamma",
    "subgroup": "Subgroup",
    "n_matches": "Matches, M",
    "outcome": "Outcome",
    "scheme": "Scheme",
    "schemes": "Schemes",
}
