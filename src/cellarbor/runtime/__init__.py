"""Clusters, task scheduling, memory plans and progress."""
