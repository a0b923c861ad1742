# A miniature run. Make its data first, in this folder:
#   for seed in 1 2 3; do cellarbor simulate -n 150 --children 2 2 --seed $seed -o $seed.h5ad; done
datasets: config/datasets.csv
grid:
  n_landmarks: [16, 32]
