type: object
additionalProperties: false
properties:
  path: {type: [string, "null"], minLength: 1}
  target: {type: [string, "null"], minLength: 1}
  task: {type: [string, "null"], enum: [regression, classification, null]}
  features: {type: [array, "null"], ordered: true, minItems: 1, items: {type: string}}
  categorical: {type: array, items: {type: string}, default: []}
  test_path: {type: [string, "null"], minLength: 1}
  split_column: {type: [string, "null"], minLength: 1}
  test_values: {type: array, minItems: 1, items: {type: string}, default: [test]}
  missing: {enum: [drop, refuse], default: drop}
  separator:
    type: [string, "null"]
    pattern: '^([^\w"\r\n]|\\t)$'
    expected: one punctuation mark or space, or \t for a tab
  decimal: {type: string, pattern: "^[.,]$", expected: "'.' or ','", default: .}
  encoding: {type: string, default: utf-8}
  skip_rows: {type: integer, minimum: 0, default: 0}
  loss: {type: [string, "null"], names: losses}
  quantile: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.5}
  l2: {type: [number, "null"], minimum: 0}
  balls:
    type: array
    ordered: true
    minItems: 1
    items: {names: balls}
    default: [mmd, wasserstein, chi2, kl]
  radius:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: 0.0001, maximum: 1000}
    default: [0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
    default: [0]
  splits: {type: integer, minimum: 2, maximum: 1000, default: 20}
  test_share: {type: number, minimum: 0.01, maximum: 0.5, default: 0.2}
  folds: {type: integer, minimum: 2, maximum: 20, default: 3}
  most_train_rows: {type: integer, minimum: 10, maximum: 4000, default: 500}
