"""The validation study: its template, and the analysis of a game against gambles."""
