"""Cell typing: labels for a run's unlabelled cells."""
