"""Reference mapping: places new cells on a finished tree."""
