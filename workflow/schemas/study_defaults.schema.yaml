# Each study takes these keys too.
type: object
additionalProperties: false
properties:
  n:
    type: array
    minItems: 1
    items: {type: integer, minimum: 1, maximum: 1000000}
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  trials: {type: integer, minimum: 1, maximum: 100000}
  test_size: {type: integer, minimum: 100, maximum: 10000000}
  choose:
    type: array
    ordered: true
    items: {enum: [cv, holdout, bootstrap]}
  folds: {type: integer, minimum: 2, maximum: 100}
  holdout: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  reliability: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  resamples: {type: integer, minimum: 1, maximum: 10000}
  split: {enum: [random, groups, forward]}
  horizon: {type: integer, minimum: 1, maximum: 1000000}
