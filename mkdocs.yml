site_name: kerneldro
theme: {name: readthedocs, highlightjs: false}  # Its highlighter would load from the network.
extra_css: [tables.css]
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
markdown_extensions:
  - pymdownx.highlight: {noclasses: true, extend_pygments_lang: [{name: snakemake, lang: python}]}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            extensions: [docs/shared_descriptions.py]
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, tutorial.md, balls.md, suite.md, gallery.md]
  - My method: [studies.md, own_method.md, own_balls.md, arks.md]
  - My data: [real_data.md, own_data.md]
  - My decision: [library.md, decisions.md]
  - My paper: [paper.md, results.md, configuration.md, clusters.md]
  - Evidence: [certificates.md, methods.md, experiments.md, benchmarks.md]
  - For developers: [extending.md, reference.md]
