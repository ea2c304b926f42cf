"""Recommender policies, judged by replaying click logs."""
