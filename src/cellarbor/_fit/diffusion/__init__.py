"""The stages from the embedding to the distances."""
