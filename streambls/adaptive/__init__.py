"""The default learner, which grows its own nodes and follows drift. docs/maths.md explains it.

`rows` is what happens to each row, in compiled code. `review` is what happens every so many rows, in numpy.
"""
