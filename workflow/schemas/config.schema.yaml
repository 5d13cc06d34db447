# JSON Schema, with five more keys: `expected` words an error, `keywords` marks text whose
# letter case is ignored, `ordered` keeps a list from being sorted, `names` takes the choices from
# a table of kerneldro.catalogue, and `partial` lets a mapping leave keys out.
# Each other file here is the section of its name. The defaults are in config/config.yaml.
type: object
additionalProperties: false
properties:
  outdir:
    type: string
    pattern: "^[^{}]+$"
    expected: a folder's path with no braces in it
  progress: {type: boolean}
