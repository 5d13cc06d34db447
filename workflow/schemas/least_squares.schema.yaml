type: object
additionalProperties: false
properties:
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
    default: [0]
  trials: {type: integer, minimum: 1, maximum: 10000, default: 200}
  instance: {type: integer, minimum: 0, maximum: 4294967295, default: 0}
  n: {type: integer, minimum: 2, maximum: 500, default: 10}
  extra_points: {type: integer, minimum: 0, maximum: 500, default: 50}
  eta:
    type: array
    minItems: 1
    maxItems: 8
    items: {type: number, minimum: 0.001, maximum: 1000000}
    default: [0.1, 0.5]
  shift:
    type: array
    minItems: 1
    maxItems: 100
    items: {type: number, minimum: 0, maximum: 1000}
    default: [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]
