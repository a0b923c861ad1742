#!/usr/bin/env bash
# One run for each input file, as a Slurm array, without Snakemake:
#
#   sbatch --array=1-3 run-array.sbatch analysis.yaml results a.h5ad b.h5ad c.h5ad
#
# Submit it again after a failure or a walltime: finished runs are skipped, and others carry on.
#SBATCH --job-name=cellarbor-array
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --output=cellarbor-%A_%a.log
set -euo pipefail

config=$1 results=$2
shift 2
number=${SLURM_ARRAY_TASK_ID:?submit this with --array=1-N}
((number >= 1 && number <= $#)) || { echo "there is no input number $number" >&2; exit 1; }
input=${!number}
# The number keeps apart inputs of one name in different folders.
stem=$results/$number-$(basename -- "${input%.*}")

mkdir -p -- "$results"
[[ -e $stem.h5ad ]] || cellarbor run --config="$config" --output="$stem.h5ad" --slim -- "$input"
cellarbor export --output="$stem.csv" --overwrite -- "$stem.h5ad"
