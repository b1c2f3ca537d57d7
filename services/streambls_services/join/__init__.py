"""Late labels: the rows that wait for them, and the order in which they are learned."""
