"""Learners for a given network, in which the user and not the model chooses the nodes."""
