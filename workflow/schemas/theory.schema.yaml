type: object
additionalProperties: false
properties:
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  trials: {type: integer, minimum: 2, maximum: 20000}
  delta: {type: number, minimum: 0.001, maximum: 0.4}
  d: {type: integer, minimum: 1, maximum: 100}
  n: {type: integer, minimum: 2, maximum: 2000}
  bandwidth: {type: number, minimum: 0.01, maximum: 100}
  norm: {type: number, minimum: 0.001, maximum: 100}
  coverage_n:
    type: array
    minItems: 1
    maxItems: 20
    items: {type: integer, minimum: 1, maximum: 10000}
  thesis_m:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 5000}
  off_centre_mu:
    type: array
    minItems: 1
    maxItems: 12
    items: {type: number, minimum: -100, maximum: 100}
  off_centre_eta:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: 0, maximum: 1000000}
  balls_n:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 100000000}
  chi2_n:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 10000000000000000}
  shift:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: -1, maximum: 1}
  shift_n: {type: integer, minimum: 1, maximum: 100000000}
  whole_box_d: {type: integer, minimum: 1, maximum: 10}
  whole_box_n:
    type: array
    minItems: 1
    maxItems: 12
    items: {type: integer, minimum: 2, maximum: 1000}
  whole_box_extra:
    type: array
    minItems: 1
    maxItems: 12
    items: {type: integer, minimum: 0, maximum: 10000}
  whole_box_trials: {type: integer, minimum: 2, maximum: 20000}
