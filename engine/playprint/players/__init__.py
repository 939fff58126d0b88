"""Player models, their parameters and priors over those parameters."""
