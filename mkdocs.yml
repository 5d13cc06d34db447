site_name: kerneldro
theme: {name: readthedocs, highlightjs: false}  # Its highlighter would load from the network.
extra_css: [tables.css]
use_directory_urls: false
hooks: [docs/site_hooks.py]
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
  - Start here: [index.md, tutorial.md]
  - Run experiments: [studies.md, python.md, own_method.md, contextual.md, configuration.md, clusters.md, paper.md]
  - Use real data: [real_data.md, own_data.md, backtest.md]
  - Solve problems: [library.md, own_losses.md, own_balls.md, decisions.md, arks.md]
  - Understand it: [balls.md, losses.md, suite.md, experiments.md, errors.md, certificates.md, methods.md, papers.md, round_off.md]
  - Look it up: [settings.md, hooks.md, results.md, reference.md, limits.md, benchmarks.md]
  - Change it: [contributing.md]
