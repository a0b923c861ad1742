"""The numerics of reference mapping and label transfer."""
