"""Quality control: setting poor cells aside, and judging clades and samples."""
