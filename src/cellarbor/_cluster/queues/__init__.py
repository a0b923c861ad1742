"""Batch queues: their commands, job scripts and logs."""
