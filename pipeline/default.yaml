# yaml-language-server: $schema=schema.json
# The default analysis: the science, no resources. Copy it, and run with `--config FILE`.
# Options on the command line override it. `cellarbor run --help` explains each key.

# rep: X_scVI            # an embedding in obsm; without one, PCA is computed from X
# layer: raw
# batch: donor_id
# integrate: [study, donor_id]  # correct for these batches
# qc: true               # set empty droplets, dying cells and doublets aside
kind: auto
n_genes: 2000
n_pcs: 50

metric: auto
n_neighbors: 15
search: auto
# n_landmarks: 2048      # by default 512, growing with the data

ball_dimensions: 10
n_markers: 25
cuts: [8]
seed: 0

# Held out: only the scores and the report read these.
# levels: [class, subclass, cluster]
# hierarchy: taxonomy.csv  # relative to this file
# label: cluster
