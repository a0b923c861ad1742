"""Readers of Cell Ranger, Matrix Market, loom and MuData files."""
