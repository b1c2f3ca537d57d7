"""Single records to columnar batches, and back."""
