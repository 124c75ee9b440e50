site_name: sissr
site_description: Scale-invariant spectral super-resolution in JAX.
site_dir: build/site
use_directory_urls: false # So that the site works without a server.
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - index.md
  - Experiments: [tutorial.md, toolbox.md, training.md, evaluation.md, reports.md, extending.md, data.md, scaling.md, export.md]
  - Methods and results: [method.md, plus.md, cameras.md, backbones.md, measures.md, results.md, study.md]
  - Photos and cubes: [photos.md, series.md, photo_formats.md, model.md, own_surfaces.md, viewer.md, measuring.md, files.md, tables.md]
  - The code: [api.md, architecture.md]
