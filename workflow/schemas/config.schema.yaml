# JSON Schema, with three more keys: `expected` words an error, `keywords` marks text whose
# letter case is ignored, and `ordered` keeps a list from being sorted.
# Each other file here is the section of its name.
type: object
additionalProperties: false
properties:
  outdir:
    type: string
    default: .
    pattern: "^[^{}]+$"
    expected: a folder's path with no braces in it
