type: object
additionalProperties: false
properties:
  data: {type: [string, "null"], minLength: 1}
  device: {enum: [cpu, cuda], default: cpu}
  network: {enum: [small, authors], default: small}
  seed:
    type: array
    minItems: 1
    items: {type: integer, minimum: 0, maximum: 4294967295}
    default: [0, 1]
  train_images: {type: integer, minimum: 10, maximum: 60000, default: 55000}
  epochs: {type: integer, minimum: 1, maximum: 1000, default: 8}
  batch_size: {type: integer, minimum: 1, maximum: 4096, default: 128}
  learning_rate: {type: number, exclusiveMinimum: 0, maximum: 1, default: 0.01}
  schedule: {enum: [triangle, constant], default: triangle}
  ascent: {enum: [safeguarded, amsgrad], default: safeguarded}
  steps: {type: integer, minimum: 1, maximum: 1000, default: 2}
  sigma:
    type: array
    minItems: 1
    maxItems: 8
    items: {type: number, minimum: 0.0001, maximum: 10000}
    default: [1.0]
  gamma:
    type: array
    maxItems: 8
    items: {type: number, minimum: 0.0001, maximum: 10000}
    default: [0.5]
  pgd_size:
    type: array
    maxItems: 8
    items: {type: number, exclusiveMinimum: 0, maximum: 1}
    default: [0.1]
  pgd_steps: {type: integer, minimum: 1, maximum: 1000, default: 4}
  split: {enum: [test, validation], default: test}
  test_images: {type: integer, minimum: 10, maximum: 10000, default: 2500}
  attack_size:
    type: array
    minItems: 1
    maxItems: 30
    items: {type: number, minimum: 0, maximum: 0.45}
    default: [0, 0.025, 0.05, 0.1, 0.2, 0.3]
  loss_bound: {type: number, exclusiveMinimum: 0, maximum: 1000, default: 5}
  delta: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.05}
