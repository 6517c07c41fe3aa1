site_name: kcore
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from the disk
exclude_docs: scripts/
hooks: [docs/scripts/site_hooks.py]

nav:
  - Home: index.md
  - Guides:
      - scikit-learn.md
      - svm.md
      - landmarks.md
      - clustering.md
      - gaussian-processes.md
      - classes-and-counts.md
      - simulation.md
      - interpolation.md
      - densities.md
      - neighbors.md
      - sparse.md
      - tables.md
      - strings-and-graphs.md
      - time-series.md
      - distributions.md
      - own-kernel.md
      - pytorch.md
      - products.md
      - scale.md
      - recipes.md
  - Reference:
      - kernels.md
      - calling.md
      - matrices.md
      - migrating.md
      - api.md
      - accuracy.md
      - limits.md
      - benchmarks.md
      - platforms.md
      - CHANGELOG.md
      - architecture.md

theme:
  name: readthedocs
  navigation_depth: 3

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # Inspection would import every compiled module, also those for instruction sets that this processor lacks.
            allow_inspection: false
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            extensions: [docs/scripts/site_hooks.py]
            heading_level: 3
            members_order: alphabetical
            show_root_heading: true
            show_source: false
            show_bases: false
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_", "^__call__$"]
