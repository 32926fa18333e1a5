"""Times to an event, and quantiles: functions of the distribution of an outcome in each arm."""
