//! Scenario files, their data and the evaluator that defines right answers.
