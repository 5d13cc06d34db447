type: object
additionalProperties: false
properties:
  data: {type: [string, "null"], minLength: 1}
  device: {enum: [cpu, cuda]}
  network: {enum: [small, authors]}
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
  train_images: {type: integer, minimum: 10, maximum: 60000}
  epochs: {type: integer, minimum: 1, maximum: 1000}
  batch_size: {type: integer, minimum: 1, maximum: 4096}
  learning_rate: {type: number, exclusiveMinimum: 0, maximum: 1}
  schedule: {enum: [triangle, constant]}
  ascent: {enum: [safeguarded, amsgrad]}
  steps: {type: integer, minimum: 1, maximum: 1000}
  sigma:
    type: array
    minItems: 1
    maxItems: 8
    items: {type: number, minimum: 0.0001, maximum: 10000}
  gamma:
    type: array
    maxItems: 8
    items: {type: number, minimum: 0.0001, maximum: 10000}
  pgd_size:
    type: array
    maxItems: 8
    items: {type: number, exclusiveMinimum: 0, maximum: 1}
  pgd_steps: {type: integer, minimum: 1, maximum: 1000}
  split: {enum: [test, validation]}
  test_images: {type: integer, minimum: 10, maximum: 10000}
  attack_size:
    type: array
    minItems: 1
    maxItems: 30
    items: {type: number, minimum: 0, maximum: 0.45}
  loss_bound: {type: number, exclusiveMinimum: 0, maximum: 1000}
  delta: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  lipschitz_sigma:
    type: array
    maxItems: 8
    items: {type: number, minimum: 0.0001, maximum: 10000}
  lipschitz_learning_rate: {type: number, exclusiveMinimum: 0, maximum: 1}
  l2_size:
    type: array
    maxItems: 30
    items: {type: number, minimum: 0, maximum: 28}
