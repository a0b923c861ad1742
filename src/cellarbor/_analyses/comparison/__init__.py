"""Comparing two trees of clades, and handing accessions from one to the other."""
