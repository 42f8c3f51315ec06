//! Statistics and verdicts computed from a saved run.
