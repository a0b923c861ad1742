# Paths are relative to the folder that Snakemake runs in.
datasets: config/datasets.tsv

# Every data set is run with every combination. The keys are those of pipeline/default.yaml.
grid:
  n_neighbors: [15, 30]

# config: analysis.yaml   # settings that all runs share
# cluster: cluster.yaml   # resources of each run; by default the machine that runs the rule
