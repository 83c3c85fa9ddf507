site_name: fivefold
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [docs/site/hooks.py]
exclude_docs: /site/*.py
watch: [src, README.md, CHANGELOG.md, CONTRIBUTING.md]
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }

theme:
  name: readthedocs
  highlightjs: false # it would come from another host; Pygments colours the code instead
extra_css: [site/style.css]

nav:
  - Overview: index.md
  - Tutorials:
      - tutorial.md
      - course.md
  - How to:
      - install.md
      - use-the-app.md
      - load-your-data.md
      - explore-a-table.md
      - choose-the-split.md
      - choose-a-metric.md
      - predict-a-range.md
      - predict-several-targets.md
      - learn-from-events.md
      - predict-time-to-event.md
      - forecast-demand.md
      - control-the-search.md
      - fit-a-large-table.md
      - bring-your-own-model.md
      - constrain-a-model.md
      - explain-a-model.md
      - audit-by-group.md
      - predict-new-rows.md
      - serve-a-model.md
      - export-to-onnx.md
      - share-a-model.md
      - monitor-and-refit.md
      - choose-among-learners.md
      - learn-without-labels.md
      - learn-from-reward.md
      - contributing.md
  - Explanations:
      - how-the-search-works.md
      - how-scores-work.md
      - how-forecasts-work.md
      - architecture.md
  - Reference:
      - reference.md
      - commands.md
      - parts.md
      - autodiff.md
      - files-and-cells.md
      - warnings.md
      - limits.md
      - glossary.md
      - benchmarks.md
      - changelog.md

markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_style: friendly }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/signatures.py]
            filters: public
            members: false # a member is a promise only where reference.md lists it
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            show_labels: false
            show_if_no_docstring: true
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
