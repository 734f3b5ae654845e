site_name: nearkin
theme: readthedocs
hooks: [docs/generate.py]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core, plugins]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - Guides:
      - photos.md
      - sift.md
      - pipelines.md
      - plugins.md
  - Reference:
      - reference.md
      - methods.md
      - limits.md
      - performance.md
      - data.md
      - architecture.md
