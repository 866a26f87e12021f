"""Nodes, ports, scopes and search: the structure of what is debugged."""
