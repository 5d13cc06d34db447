type: object
partial: true
additionalProperties:
  type: object
  partial: true
  additionalProperties: false
  properties:
    study: {type: string, minLength: 1}
    inputs: {type: array, items: {type: string}}
    parameters: {type: object, partial: true}
    balls:
      type: object
      partial: true
      minProperties: 1
      propertyNames: {names: balls}
      additionalProperties:
        type: object
        partial: true
        additionalProperties: false
        properties:
          radius:
            type: array
            minItems: 1
            maxItems: 200
            items: {type: number, minimum: 0, maximum: 1.0e+12}
          n:
            type: array
            minItems: 1
            items: {type: integer, minimum: 1, maximum: 1000000}
          kernel: {type: array, ordered: true, minItems: 1, items: {names: kernels}}
          bandwidth:
            type: array
            ordered: true
            minItems: 1
            items:
              type: [number, string]
              exclusiveMinimum: 0
              pattern: ^median$
              keywords: true
              expected: "'median' or a number above 0"
          nu: {type: array, minItems: 1, items: {type: number, enum: [0.5, 1.5, 2.5]}}
          norm:
            type: array
            ordered: true
            minItems: 1
            items: {type: [integer, string], enum: [1, 2, inf]}
          order: {type: array, minItems: 1, items: {type: integer, enum: [1, 2]}}
          domain: {type: array, ordered: true, minItems: 1, items: {enum: [space, support, box]}}
          form: {type: array, ordered: true, minItems: 1, items: {enum: [neyman, pearson]}}
