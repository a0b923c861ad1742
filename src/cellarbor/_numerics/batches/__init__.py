"""Batch correction (integration), by Harmony's model."""
