type: object
additionalProperties: false
properties:
  width:
    type: [number, string]
    minimum: 2
    maximum: 40
    pattern: ^(auto|one|two)$
    keywords: true
    expected: auto, one or two (columns), or a number of inches from 2 to 40
  font: {type: [string, "null"], minLength: 1}
  font_size: {type: number, minimum: 4, maximum: 24}
  matplotlib: {type: [string, "null"], minLength: 1}
  caption: {type: boolean}
