"""A model for each key: everything that a key owns is one row of a matrix, so one kernel serves them all."""
