"""Several files joined into one atlas."""
