"""The steps of a run. They meet only in the store."""
