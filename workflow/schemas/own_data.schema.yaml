type: object
additionalProperties: false
properties:
  path: {type: [string, "null"], minLength: 1}
  target: {type: [string, "null"], minLength: 1}
  task: {type: [string, "null"], enum: [regression, classification, null]}
  features: {type: [array, "null"], ordered: true, minItems: 1, items: {type: string}}
  categorical: {type: array, items: {type: string}}
  test_path: {type: [string, "null"], minLength: 1}
  split_column: {type: [string, "null"], minLength: 1}
  test_values: {type: array, minItems: 1, items: {type: string}}
  missing: {enum: [drop, refuse]}
  separator:
    type: [string, "null"]
    pattern: '^([^\w"\r\n]|\\t)$'
    expected: one punctuation mark or space, or \t for a tab
  decimal: {type: [string, "null"], pattern: "^[.,]$", expected: "'.' or ','"}
  encoding: {type: string}
  skip_rows: {type: integer, minimum: 0}
  loss: {type: [string, "null"], names: losses}
  quantile: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  l2: {type: [number, "null"], minimum: 0}
  balls:
    type: array
    ordered: true
    minItems: 1
    items: {names: balls}
  radius:
    type: array
    minItems: 1
    maxItems: 50
    items: {type: number, minimum: 0.0001, maximum: 1000}
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  split: {enum: [random, groups, forward]}
  splits: {type: [integer, "null"], minimum: 2, maximum: 1000}
  test_share: {type: number, minimum: 0.01, maximum: 0.5}
  folds: {type: integer, minimum: 2, maximum: 20}
  most_train_rows: {type: integer, minimum: 10, maximum: 100000}
  group_column: {type: [string, "null"], minLength: 1}
  choose_by: {enum: [mean, worst_tenth, worst_group]}
  delta: {type: number, exclusiveMinimum: 0}
  kernel: {names: kernels}
  bandwidth:
    type: [number, string]
    keywords: true
    exclusiveMinimum: 0
    pattern: ^median$
    expected: median, or a positive number
  order: {type: [integer, "null"], minimum: 1, maximum: 2}
  domain: {type: [string, "null"], enum: [support, box, null]}
