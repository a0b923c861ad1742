"""The stages from the input to the corrected embedding."""
