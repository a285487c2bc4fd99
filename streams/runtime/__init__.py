"""The Faust programs: the worker and the learner."""
