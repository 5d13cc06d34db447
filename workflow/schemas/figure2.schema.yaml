type: object
additionalProperties: false
properties:
  B:
    type: array
    minItems: 1
    items: {type: number, minimum: 1.0e-6, maximum: 1000000}
  d:
    type: array
    minItems: 1
    maxItems: 25
    items: {type: integer, minimum: 1, maximum: 100}
  n:
    type: array
    minItems: 1
    items: {type: integer, minimum: 2, maximum: 2000}
  eta:
    type: array
    minItems: 1
    items: {type: number, minimum: 0, maximum: 1000000}
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  trials: {type: integer, minimum: 1, maximum: 100000}
  solver: {enum: [auto, clarabel, mosek]}
  etas_per_job:
    type: [integer, string]
    minimum: 1
    pattern: ^all$
    keywords: true
    expected: "'all' or a whole number of at least 1"
