# JSON Schema, with more keys: `expected` words an error, `keywords` marks text whose
# letter case is ignored, `ordered` keeps a list from being sorted, `names` takes the choices from
# a table of kerneldro.catalogue, `partial` lets a mapping leave keys out, `vector` keeps a number
# or a list as it is, and `of_vectors` reads a flat list as one vector.
# Each other file here is the section of its name. The defaults are in config/config.yaml.
type: object
additionalProperties: false
properties:
  outdir:
    type: string
    pattern: "^[^{}]+$"
    expected: a folder's path with no braces in it
  progress: {type: boolean}
