"""The experiments of Yang et al. (2019), "Game Design for Eliciting Distinguishable Behavior"."""
