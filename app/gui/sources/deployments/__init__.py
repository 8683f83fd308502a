"""The table of deployments, its editors, and the questions that a scan leaves open."""
