# JSON Schema, with four more keys: `expected` words an error, `keywords` marks text whose
# letter case is ignored, `ordered` keeps a list from being sorted, and `names` takes the choices
# from a table of kerneldro.catalogue.
# Each other file here is the section of its name.
type: object
additionalProperties: false
properties:
  outdir:
    type: string
    default: .
    pattern: "^[^{}]+$"
    expected: a folder's path with no braces in it
