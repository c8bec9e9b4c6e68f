site_name: vrdgraph
theme: readthedocs
nav:
  - index.md
  - Use: [predict.md, data.md, commands.md, protocols.md]
  - Models: [model.md, cddn.md, kvcd.md, detectors.md, parts.md]
  - Reference: [results.md, speed.md, api.md]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
