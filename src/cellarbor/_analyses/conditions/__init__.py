"""What the comparisons of conditions share: the question, its samples, and groups of cells."""
