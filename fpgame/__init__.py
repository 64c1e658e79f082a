"""Reinforcement learning in large populations."""
