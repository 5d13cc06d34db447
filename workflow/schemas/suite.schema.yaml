# It also takes a study's `balls`, `methods` and `seed`.
type: object
additionalProperties: false
properties:
  problems:
    type: array
    ordered: true
    minItems: 1
    items: {enum: [quadratic, newsvendor, portfolio, logistic, contextual, lot_sizing, service_level]}
  trials: {type: integer, minimum: 2, maximum: 100000}
