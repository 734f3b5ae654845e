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
  - installing.md
  - Photos: [photos.md, sift.md, photo-search.md, classification.md, colmap.md]
  - Vectors: [indexes.md, exact.md, index-methods.md]
  - Dense fields: [patches.md, stereo.md, flow.md, filters.md]
  - Graphs and labels: [graphs.md, mrf.md, crf.md, parts.md]
  - The framework: [pipelines.md, plugins.md, architecture.md]
  - Reference: [reference.md, methods.md, opencv.md, limits.md, performance.md, data.md]
