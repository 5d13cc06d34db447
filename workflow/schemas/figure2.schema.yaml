type: object
additionalProperties: false
properties:
  B:
    type: array
    minItems: 1
    items: {type: number, minimum: 1.0e-6, maximum: 1000000}
    default: [1, 10, 100]
  d:
    type: array
    minItems: 1
    maxItems: 25
    items: {type: integer, minimum: 1, maximum: 100}
    default: [5]
  n:
    type: array
    minItems: 1
    items: {type: integer, minimum: 2, maximum: 2000}
    default: [10, 20, 50, 100, 200]
  eta:
    type: array
    minItems: 1
    items: {type: number, minimum: 0, maximum: 1000000}
    default: [0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
    default: [0]
  trials: {type: integer, minimum: 1, maximum: 100000, default: 500}
  solver: {enum: [auto, clarabel, mosek], default: auto}
  etas_per_job:
    type: [integer, string]
    minimum: 1
    pattern: ^all$
    keywords: true
    expected: "'all' or a whole number of at least 1"
    default: all
