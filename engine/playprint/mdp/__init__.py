"""State spaces, solvers, rollouts and choice tables."""
