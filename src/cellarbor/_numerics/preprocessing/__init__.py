"""From counts to principal components: normalisation, variable genes, PCA and gene sums."""
