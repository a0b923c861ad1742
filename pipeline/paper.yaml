# yaml-language-server: $schema=schema.json
# The published method in its authors' setting for cells. X must hold log1p counts.
method: exact
rep: X
metric: cosine
n_scales: 9
