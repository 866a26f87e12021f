"""The graph's tab, the tree of nodes and the Node panel."""
