kind: lsf
jobs: 8
cores: 4
memory: 16G
walltime: 04:00:00
# options: {lsf_units: mb}  # the unit of memory limits, if lsf.conf does not say
