"""Simulation of players on fixed and adaptive designs."""
