# `mkdocs serve` shows the manual. Its pages lie where they are read in the repository.
site_name: nnmatch
docs_dir: .
site_dir: ../nnmatch-site
use_directory_urls: false
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/CONTRIBUTING.md
  !/css/
  !/js/
  !/img/
  !/assets/
  !/docs/
  !/data/
  /docs/*.py
  /data/*.csv
  !/vignettes/
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

extra_css: [docs/manual.css]

plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            extensions: [docs/reference_extension.py]
            heading_level: 3
            line_length: 1000  # signatures are wrapped by manual.css
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_", "!^(of|grid|set_params)$"]

markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables, toc]

validation:
  omitted_files: warn
  anchors: warn

nav:
  - README.md
  - docs/tutorial.md
  - docs/choosing.md
  - Tasks:
      - docs/default-design.md
      - docs/matching.md
      - docs/arms-and-outcomes.md
      - docs/survival.md
      - docs/missing-data.md
      - docs/subgroups.md
      - docs/paper.md
      - docs/covariate-shift.md
      - docs/surveys.md
      - docs/command-line.md
      - docs/clusters.md
      - docs/translation.md
      - vignettes/README.md
  - Look-up:
      - docs/api.md
      - docs/reference.md
      - docs/methods.md
      - docs/bibliography.md
      - docs/glossary.md
      - docs/benchmarks.md
      - data/README.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
