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
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Without code: app.md
      - Guide: guide.md
      - Glossary: glossary.md
  - Tables:
      - Data and warnings: data.md
      - Cells: cells.md
      - Explore: explore.md
  - Models:
      - Later rows and new groups: later-rows.md
      - Related tables and events: related-tables.md
      - Large tables: large-tables.md
      - The search: search.md
      - Open search: open-search.md
      - Quantiles and several targets: answers.md
      - Time to an event: time-to-event.md
      - Forecasts: forecast.md
      - Reports: reports.md
      - Audit by group: audit.md
  - In production:
      - Shipping: shipping.md
      - Month by month: second-month.md
      - Deployment: deployment.md
      - Export: export.md
  - The five parts:
      - Parts: parts.md
      - Features: features.md
      - Autodiff: autodiff.md
      - Select: select.md
      - Without labels: unsupervised.md
      - From reward: reinforcement.md
  - Look up:
      - Reference: reference.md
      - Commands: commands.md
      - Benchmarks: benchmarks.md
      - Limits: limits.md
      - Changelog: changelog.md
  - Inside:
      - Architecture: architecture.md
      - Contributing: contributing.md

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
