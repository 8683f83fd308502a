"""Queries on the answers for whole bursts."""
