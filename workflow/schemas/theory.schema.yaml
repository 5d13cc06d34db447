type: object
additionalProperties: false
properties:
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
    default: [0]
  trials: {type: integer, minimum: 2, maximum: 20000, default: 500}
  delta: {type: number, minimum: 0.001, maximum: 0.4, default: 0.05}
  d: {type: integer, minimum: 1, maximum: 100, default: 5}
  n: {type: integer, minimum: 2, maximum: 2000, default: 50}
  bandwidth: {type: number, minimum: 0.01, maximum: 100, default: 1.8}
  norm: {type: number, minimum: 0.001, maximum: 100, default: 0.1}
  coverage_n:
    type: array
    minItems: 1
    maxItems: 20
    items: {type: integer, minimum: 1, maximum: 10000}
    default: [10, 50, 200, 1000]
  thesis_m:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 5000}
    default: [1, 3, 10, 30, 100, 300, 1000, 3000]
  off_centre_mu:
    type: array
    minItems: 1
    maxItems: 12
    items: {type: number, minimum: -100, maximum: 100}
    default: [0, 0.1, 0.3]
  off_centre_eta:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: 0, maximum: 1000000}
    default: [0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 1.0]
  balls_n:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 100000000}
    default: [10, 100, 1000, 10000, 100000, 1000000]
  chi2_n:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: integer, minimum: 1, maximum: 10000000000000000}
    default: [1.0e+8, 1.0e+10, 1.0e+12, 1.0e+14, 1.0e+15]
  shift:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: -1, maximum: 1}
    default: [-0.6, -0.45, -0.3, -0.15, 0, 0.15, 0.3, 0.45, 0.6]
  shift_n: {type: integer, minimum: 1, maximum: 100000000, default: 1000}
