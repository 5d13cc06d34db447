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
    test_parameters: {type: object, partial: true}
    balls:
      type: object
      partial: true
      spelt: balls
      additionalProperties:
        if: {required: [ball]}
        then:
          type: object
          partial: true
          properties:
            ball: {type: string, pattern: '\.py:\w+$', expected: 'a file and a name in it, as in mine.py:Hellinger'}
            label: &label {type: string, minLength: 1}
            radius: &radius
              type: array
              minItems: 1
              maxItems: 200
              items: {type: number, minimum: 0, maximum: 1.0e+12}
            n: &n
              type: array
              minItems: 1
              items: {type: integer, minimum: 1, maximum: 1000000}
            tune: &tune {type: array, items: {type: string}}
            neighbours: *n
        else:
          type: object
          partial: true
          additionalProperties: false
          properties:
            label: *label
            radius: *radius
            n: *n
            tune: *tune
            neighbours: *n
            kernel:
              type: array
              ordered: true
              minItems: 1
              items:
                type: string
                pattern: '^(gaussian|laplace|matern)$|\.py:\w+$'
                keywords: true
                expected: gaussian, laplace, matern, or your own, as in mine.py:cauchy
            bandwidth:
              type: array
              ordered: true
              minItems: 1
              items:
                type: [number, string, array]
                vector: true  # Its order and repeats count.
                items: {type: number, exclusiveMinimum: 0}
                exclusiveMinimum: 0
                pattern: ^median$
                keywords: true
                expected: "'median' or a number above 0"
            cost:
              type: array
              of_vectors: true  # A flat list is one of them.
              ordered: true
              minItems: 1
              items:
                type: array
                vector: true
                expected: a list with a cost for each column
                items: &cost
                  type: [number, string]
                  exclusiveMinimum: 0
                  pattern: ^inf$
                  expected: a number above 0, or inf
            label_cost: {type: array, ordered: true, minItems: 1, items: *cost}
            nu: {type: array, minItems: 1, items: {type: number, enum: [0.5, 1.5, 2.5]}}
            norm:
              type: array
              ordered: true
              minItems: 1
              items: {type: [integer, string], enum: [1, 2, inf]}
            order: {type: array, minItems: 1, items: {type: integer, enum: [1, 2]}}
            domain: {type: array, ordered: true, minItems: 1, items: {enum: [space, support, box]}}
            form: {type: array, ordered: true, minItems: 1, items: {enum: [neyman, pearson]}}
    methods:
      type: object
      partial: true
      additionalProperties:
        type: object
        partial: true
        required: [method]
        properties:
          method:
            type: string
            pattern: '^(erm|equal_shares|linear_rule|boosted_quantiles)$|\.py:\w+$'
            expected: a file and a function in it, as in mine.py:shrunk
          label: *label
          radius: *radius
          n: *n
          tune: *tune
