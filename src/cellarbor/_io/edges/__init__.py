"""Reading a graph from an edge list."""
