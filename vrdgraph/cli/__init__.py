"""The two commands: ``lightning`` runs experiments, and ``vrdgraph`` works on files."""
