$schema: "https://json-schema.org/draft/2020-12/schema"
type: object
additionalProperties: false
required: [datasets]
properties:
  datasets: {type: string, description: The sheet of data sets.}
  config: {type: string, description: Settings that all runs share.}
  cluster: {type: string, description: Resources of each run.}
  grid:
    type: object
    default: {}
    description: For each setting, the values to try.
    additionalProperties: {type: array, minItems: 1, items: {type: [string, number]}}
