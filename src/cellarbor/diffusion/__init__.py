"""The mathematics of the distance: arrays in, arrays out."""
