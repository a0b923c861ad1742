"""The work folder, and AnnData reading and writing."""
