site_name: kerneldro
theme: {name: readthedocs, highlightjs: false}  # Its highlighter would load from the network.
extra_css: [tables.css]
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
nav:
  - Start: [index.md, tutorial.md, balls.md, gallery.md]
  - Your own work: [studies.md, decisions.md, own_balls.md, real_data.md, own_data.md, library.md, arks.md, extending.md]
  - Running it: [configuration.md, results.md, clusters.md]
  - Evidence: [certificates.md, methods.md, experiments.md, benchmarks.md]
  - reference.md
