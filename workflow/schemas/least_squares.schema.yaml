type: object
additionalProperties: false
properties:
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  trials: {type: integer, minimum: 1, maximum: 10000}
  instance: {type: integer, minimum: 0, maximum: 4294967295}
  n: {type: integer, minimum: 2, maximum: 500}
  extra_points: {type: integer, minimum: 0, maximum: 500}
  eta:
    type: array
    minItems: 1
    maxItems: 8
    items: {type: number, minimum: 0.001, maximum: 1000000}
  shift:
    type: array
    minItems: 1
    maxItems: 100
    items: {type: number, minimum: 0, maximum: 1000}
