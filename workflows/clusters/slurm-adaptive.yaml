# Asks for more jobs while blocks are waiting, and gives back those idle for a minute.
kind: slurm
adapt: {minimum: 1, maximum: 25}
cores: 4
memory: 16G
walltime: 01:00:00
options:            # passed to dask-jobqueue
  job_extra_directives: [--qos=normal]
