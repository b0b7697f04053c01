site_name: petapy
site_dir: build/manual
# So that the pages also open from the disk, without a server.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
  navigation_depth: 2
extra_css: [site/style.css]
exclude_docs: site/*.py
hooks: [docs/site/repository_files.py]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_style: friendly}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - Tutorials:
      - Sparse coding: tutorial.md
      - spiking.md
      - switching.md
  - Gallery:
      - Sparse coding: coding-examples.md
      - Spiking: spiking-examples.md
  - How-to guides:
      - model-files.md
      - inputs.md
      - parameters.md
      - running.md
      - Stopping and resuming: checkpoints.md
      - results.md
      - python.md
      - encoding.md
      - sparse-coder.md
      - solving.md
      - torch.md
      - cells.md
      - wiring.md
      - synapses.md
      - recording.md
      - Plugins: plugins.md
      - GPUs: gpu.md
      - mpi.md
  - Reference:
      - glossary.md
      - Column: reference.md
      - Layers: reference-layers.md
      - Connections: reference-connections.md
      - Probes: reference-probes.md
      - api.md
      - Operators: operators.md
      - files.md
      - speed.md
      - CHANGELOG.md
  - For contributors:
      - CONTRIBUTING.md
      - architecture.md
      - cpu.md
